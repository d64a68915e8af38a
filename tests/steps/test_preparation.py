import numpy as np
import pandas as pd

from stresspipe.steps.preparation import Preparation


def test_preparation_fits_on_observed_training_values():
    training = pd.DataFrame(
        {"x": np.float32([1, 3, np.nan]), "missing": np.float32([np.nan] * 3), "binary": [True, False, True]}
    )
    prepared = Preparation().fit(training).transform(training.assign(x=np.float32([np.nan, 12, 0])))
    assert prepared.to_dict("list") == {"x": [0, 10, -2], "missing": [0, 0, 0], "binary": [True, False, True]}
