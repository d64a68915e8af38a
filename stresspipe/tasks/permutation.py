"""Detection samples with responses permuted within each participant, for the null values of AUC."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.evaluation.comparison import PERMUTATION, PREDICTOR
from stresspipe.steps.features.blocks import Block
from stresspipe.steps.features.extraction import Features
from stresspipe.steps.features.table import FeatureTable
from stresspipe.steps.preprocessing import Preprocessing
from stresspipe.tasks.inputs import ModelInputs
from stresspipe.utils.parallel import ExecutionContext

# With this many permuted rows, the Monte Carlo error of a null value is about 0.015.
_TARGET_ROW_COUNT = 2000
_MAX_PERMUTATION_COUNT = 5


def build_permutations(
    study: Study,
    inputs: ModelInputs,
    preprocessing: Preprocessing,
    features: Features,
    execution_context: ExecutionContext,
) -> list[ModelInputs]:
    """Build as many permuted copies of `inputs` as reach `_TARGET_ROW_COUNT` rows, up to `_MAX_PERMUTATION_COUNT`.

    `study` has the responses that `inputs` were computed from.
    """
    permutation_count = min(-(-_TARGET_ROW_COUNT // len(inputs.rows)), _MAX_PERMUTATION_COUNT)
    return [
        _permute_inputs(study, inputs, preprocessing, features, seed, execution_context)
        for seed in range(permutation_count)
    ]


def pool_permutations(permutations_by_study: dict[str, Sequence[ModelInputs]]) -> list[ModelInputs]:
    """Pool the studies' permuted copies one by one. A study with fewer than the others cycles through its own."""
    return [
        ModelInputs.pool_studies({name: copies[index % len(copies)] for name, copies in permutations_by_study.items()})
        for index in range(max(map(len, permutations_by_study.values())))
    ]


def select_permuted_records(
    permutations: Sequence[ModelInputs], participant_ids: pd.Series, row_indices: np.ndarray
) -> tuple[ModelInputs, np.ndarray]:
    """Concatenate, from every permuted copy, all rows of the participants who occur in `row_indices`.

    `participant_ids` has one entry per sample. Returns the inputs, and the sample index of each of their rows.
    """
    row_mask = participant_ids.isin(participant_ids.iloc[row_indices]).to_numpy()
    inputs = ModelInputs.concatenate([permuted.select_rows(row_mask) for permuted in permutations])
    return inputs, np.tile(np.flatnonzero(row_mask), len(permutations))


def tabulate_scores(
    scores: dict[str, np.ndarray], labels: np.ndarray, source_indices: np.ndarray, permutation_count: int
) -> pd.DataFrame:
    """Stack each predictor's `scores` of the concatenated permutations, indexed by the sample rows `source_indices`."""
    permutation_ids = np.repeat(np.arange(permutation_count), len(labels) // permutation_count)
    columns = {
        PREDICTOR: np.repeat(list(scores), len(labels)),
        PERMUTATION: np.tile(permutation_ids, len(scores)),
        "y_true": np.tile(labels, len(scores)),
        "y_prob": np.concatenate(list(scores.values())),
    }
    return pd.DataFrame(columns, np.tile(source_indices, len(scores)))


def _permute_inputs(
    study: Study,
    inputs: ModelInputs,
    preprocessing: Preprocessing,
    features: Features,
    seed: int,
    execution_context: ExecutionContext,
) -> ModelInputs:
    """Permute each participant's responses and items over their prompts, and recompute what depends on them.

    Times and sensor features are not permuted.
    """
    responses, keys = study.reports, ["participant", "time"]
    random_keys = np.random.default_rng(seed).random(len(responses))
    order = np.lexsort((random_keys, pd.factorize(responses["participant"])[0]))
    responses = responses.assign(level=responses["level"].to_numpy()[order])
    items = study.items.reindex(responses.index[order]).set_axis(responses.index)
    permuted_study = study.copy_with(reports=responses, items=items)
    targets = preprocessing.build_target_rows(responses, study).filter(inputs.rows.columns)
    rows = inputs.rows.assign(**inputs.rows[keys].merge(targets, how="left").drop(columns=keys))
    table = inputs.table
    if blocks := [block for block in features.build_blocks() if isinstance(block, Block) and block.reads_answers]:
        recomputed = Features(sensors=False, extra=blocks).extract_table(
            permuted_study, rows, ExecutionContext(jobs=execution_context.jobs), check_leakage=False
        )
        unchanged = table.values.drop(columns=recomputed.values.columns, errors="ignore")
        table = FeatureTable.concatenate_columns(
            [
                FeatureTable(unchanged, table.get_features(unchanged.columns)),
                recomputed.replace_values(recomputed.values.set_axis(unchanged.index)),
            ]
        )
    histories = inputs.histories and inputs.histories.replace_responses(
        permuted_study, list(rows["participant"].unique())
    )
    return replace(inputs, rows=rows, table=table, histories=histories)
