"""The samples of a detector: its labelled rows, with their inputs and permuted copies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from stresspipe.data.study import ResponseSpec, Study
from stresspipe.models.personalization import Personalization
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.preprocessing import PERSON_MEAN_COLUMN, Preprocessing
from stresspipe.tasks.base import Samples
from stresspipe.tasks.inputs import ModelInputs
from stresspipe.tasks.permutation import pool_permutations
from stresspipe.utils.cache import hash_repr
from stresspipe.utils.parallel import ExecutionContext


@dataclass(frozen=True)
class DetectionSamples(Samples):
    """Detection samples, with one row per response or episode window.

    Attributes
    ----------
    inputs : ModelInputs
        The features and response histories.
    participant_descriptors : DataFrame
        For each row, the values by which the personalization step assigns it to a model.
    permutations : sequence of ModelInputs
        Copies of `inputs` with the responses permuted within participants.
    """

    inputs: ModelInputs
    participant_descriptors: pd.DataFrame
    permutations: Sequence[ModelInputs] = ()

    @classmethod
    def from_study(
        cls,
        study: Study,
        preprocessing: Preprocessing,
        features: Features,
        personalization: Personalization,
        execution_context: ExecutionContext,
    ) -> Self:
        """Apply the exclusion rules to `study`, and extract the features that do not depend on a fold."""
        rows, dropped, excluded_ids = preprocessing.select_responses(study)
        # Features are extracted for every response, so that all exclusion rules share one cache entry.
        history = preprocessing.select_history_study(study)
        all_rows = preprocessing.horizon.build_prompt_rows(study.reports, study)
        table = features.extract_table(history, all_rows, execution_context)
        table = table.replace_values(table.values.loc[rows.index])
        inputs = ModelInputs.from_study(history, rows, table, features, execution_context)
        if preprocessing.has_participant_threshold:
            threshold = inputs.rows[PERSON_MEAN_COLUMN]
        else:
            threshold = preprocessing.get_fixed_threshold(study.scale)
        return cls(
            rows=inputs.rows,
            strata=(inputs.rows["level"] > threshold).to_numpy(),
            dropped=dropped | study.outlier_counts,
            dropped_in_sampling={rule: count for rule, count in dropped.items() if rule not in study.dropped},
            excluded_ids=excluded_ids,
            cache_key=execution_context.cache.make_key(study.cache_key, preprocessing, features),
            response_spec=ResponseSpec.from_study(study),
            inputs=inputs,
            participant_descriptors=personalization.compute_descriptors(inputs.table.values, study),
            calendar=study.calendar,
        )

    @classmethod
    def pool_studies(cls, samples_by_study: dict[str, Self]) -> Self:
        """Concatenate the rows, inputs and permutations of several studies. Other fields are those of the first."""
        inputs = ModelInputs.pool_studies({name: samples.inputs for name, samples in samples_by_study.items()})
        descriptors = pd.concat(samples.participant_descriptors for samples in samples_by_study.values())
        return replace(
            next(iter(samples_by_study.values())),
            rows=inputs.rows,
            inputs=inputs,
            participant_descriptors=descriptors.set_axis(inputs.table.values.index),
            permutations=pool_permutations({name: samples.permutations for name, samples in samples_by_study.items()}),
        )

    def select_participants(self, row_mask: np.ndarray) -> Self:
        """Select rows by a mask that is constant within each participant, as if the study had no others."""
        inputs = self.inputs.select_rows(row_mask)
        inputs = replace(inputs, rows=inputs.rows.reset_index(drop=True))
        return replace(
            self,
            rows=inputs.rows,
            strata=self.strata[row_mask],
            cache_key=hash_repr((self.cache_key, np.packbits(row_mask).tobytes())),
            inputs=inputs,
            participant_descriptors=self.participant_descriptors[row_mask],
            permutations=(),
        )
