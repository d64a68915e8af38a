"""The backtest of adaptive prompting.

Held-out participants receive only a fraction of their prompts, and the Gaussian process imputes the other responses.
"""

from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.study import Study
from stresspipe.errors import NotApplicable
from stresspipe.evaluation.comparison import compare_policies
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.evaluation.metrics import create_prompt_scorer
from stresspipe.models.gaussian_process.features import HistoryCollection
from stresspipe.policies.prompts import MAX_RESPONSE_GAP_DAYS, PromptPolicy, PromptRates, PromptReplay
from stresspipe.steps.features.autoregressive import ResponseHistory
from stresspipe.steps.split import Fold
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.detection_samples import DetectionSamples
from stresspipe.utils.cache import Cache
from stresspipe.utils.methods import Statement, Topic
from stresspipe.utils.parallel import ExecutionContext

_UNCERTAINTY_POLICY, _RANDOM_POLICY = "least_sure", "random_thinning"
_DEFAULT_PROMPT_FRACTION = 0.5
_PROMPT_FRACTION_GRID = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8)


def find_no_sampling_reason(task: Detection) -> str | None:
    """Return why uncertainty sampling does not apply to the target of `task`, or None if it does."""
    preprocessing = task.preprocessing
    if task.target == "receptivity":
        return "Uncertainty sampling selects prompts by their responses, which target=receptivity does not predict."
    if preprocessing.episode_hours:
        return "Uncertainty sampling selects single prompts, but preprocessing.episode_hours labels windows."
    if preprocessing.has_participant_threshold:
        return (
            f"preprocessing.threshold={preprocessing.threshold} depends on responses that uncertainty sampling "
            "would not collect."
        )
    return None


def replay_prompts(
    task: Detection,
    study: Study,
    samples: DetectionSamples,
    folds: list[Fold],
    policy: PromptPolicy,
    evaluation: Evaluation,
    seed: int,
    execution_context: ExecutionContext,
) -> dict[str, Any]:
    """Compare uncertainty sampling with random thinning, at the configured prompt fraction and over a grid.

    Random thinning uses the fraction of prompts that uncertainty sampling actually sent. The result has the scores at
    the configured fraction, and those at every fraction under `curve`. A prompt is sent and answered at once, so a
    lead time does not affect the result. Raises NotApplicable if `find_no_sampling_reason` gives a reason.
    """
    if reason := find_no_sampling_reason(task):
        raise NotApplicable(reason)
    selected_fraction = policy.share or _DEFAULT_PROMPT_FRACTION
    fractions = sorted({selected_fraction, *_PROMPT_FRACTION_GRID})
    metric = task.target_type.imputation_metric
    histories = samples.inputs.histories or HistoryCollection.from_study(
        study, samples.rows, ResponseHistory(use_sensors=False), execution_context
    )
    with execution_context.cache.ensure_directory() as cache:

        def replay_policy(policy_name: str, target_fractions: list[float]) -> list[pd.DataFrame]:
            calls = [(task, samples, histories, fold, policy_name, target_fractions, seed, cache) for fold in folds]
            tables_by_fold = execution_context.run_in_processes(_replay_fold_prompts, calls, "Replaying prompts")
            return [
                pd.concat(tables).drop_duplicates("row").sort_values("row")
                for tables in zip(*tables_by_fold, strict=True)
            ]

        adaptive_tables = replay_policy(_UNCERTAINTY_POLICY, fractions)
        random_tables = replay_policy(_RANDOM_POLICY, [prompts["asked"].mean() for prompts in adaptive_tables])
    curve = []
    for fraction, adaptive_table, random_table in zip(fractions, adaptive_tables, random_tables, strict=True):
        tables_by_policy = {_UNCERTAINTY_POLICY: adaptive_table, _RANDOM_POLICY: random_table}
        scores = compare_policies(
            tables_by_policy, _UNCERTAINTY_POLICY, create_prompt_scorer(metric), metric, evaluation
        )
        curve.append({"share": fraction, "policies": scores})
    return curve[fractions.index(selected_fraction)] | {"metric": metric, "curve": curve}


def _replay_fold_prompts(
    task: Detection,
    samples: DetectionSamples,
    histories: HistoryCollection,
    fold: Fold,
    policy_name: str,
    fractions: list[float],
    seed: int,
    cache: Cache,
) -> list[pd.DataFrame]:
    """Replay one policy in one fold, and return a table of the test prompts for each of `fractions`.

    Each test participant's record is replayed from its start, including any training rows.
    """
    response_spec, participant_ids = samples.response_spec, samples.rows["participant"]
    target = task.fit_target(response_spec, samples.rows.iloc[fold.train])
    cutpoint = target.compute_centred_threshold(response_spec)
    gaussian_process = histories.fit_gaussian_process(fold.train, cache)
    fit_indices = histories.select_fit_indices(fold.train)
    cache_key = cache.make_key("prompt rates", histories.key, fit_indices, cutpoint)
    rates = cache.get_or_compute(
        cache_key,
        lambda: PromptRates(label_threshold=cutpoint).fit(gaussian_process, histories.select_rows(fit_indices)),
    )
    row_indices = np.flatnonzero(participant_ids.isin(participant_ids.iloc[fold.test]))
    replays = [
        PromptReplay.from_history(gaussian_process, cutpoint, history) for history in histories.select_rows(row_indices)
    ]
    responses = np.concatenate([replay.responses for replay in replays])
    rng = np.random.default_rng([seed, row_indices[0]])
    prompts = pd.DataFrame(
        {
            "row": row_indices,
            "participant": participant_ids.to_numpy()[row_indices],
            "y_true": target.decode_centred_responses(responses, response_spec),
        }
    )
    tables = []
    for fraction in fractions:
        if policy_name == _UNCERTAINTY_POLICY:
            runs = [replay.run(rates.select_threshold(fraction)) for replay in replays]
        else:
            runs = [replay.run(plan=rng.random(len(replay.responses)) < fraction) for replay in replays]
        is_prompted, posterior_means, _ = map(np.concatenate, zip(*runs, strict=True))
        table = prompts.assign(
            asked=is_prompted, y_pred=target.decode_centred_responses(posterior_means, response_spec)
        )
        tables.append(table[np.isin(row_indices, fold.test)])
    return tables


def describe_prompt_policy(prompts: dict[str, Any]) -> list[Statement]:
    """Describe uncertainty sampling, its baseline policy and their metric."""
    uncertainty, metric = {
        "accuracy": ("probability of misclassifying the response as high or low", "accuracy"),
        "rmse": ("predictive standard deviation", "root mean squared error"),
    }[prompts["metric"]]
    percentages = [100 * point["share"] for point in prompts["curve"]]
    template = (
        t"Adaptive prompting by uncertainty sampling was simulated on the answered prompts. A Gaussian process "
        t"[@rasmussen], fitted on the training responses, predicted each response from the participant's responses to "
        t"the earlier prompts that had been sent. A prompt was sent if the {uncertainty} reached a threshold that was "
        t"set to send {100 * prompts['share']}% of prompts in a replay on training data, or if the participant "
        t"had no response in the preceding {MAX_RESPONSE_GAP_DAYS:day}. The baseline policy sent each "
        t"prompt at random, with a probability equal to the fraction that uncertainty sampling sent. The two were "
        t"compared on the {metric} of the imputed held-out series, which had the observed responses at sent prompts "
        t"and the predictions elsewhere. The analysis was repeated for targets from {min(percentages)}% to "
        t"{max(percentages)}% of prompts."
    )
    return [Statement(Topic.POLICY, template)]
