"""Aggregation of the folds' outcomes (step 8) into a run's metrics, tables and methods."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stresspipe.data.collection import STUDY_COLUMN, StudyCollection
from stresspipe.data.response_rows import SPAN_COLUMN
from stresspipe.data.scale import format_range
from stresspipe.errors import NotApplicable
from stresspipe.evaluation.comparison import PERMUTATION, add_null_aucs
from stresspipe.evaluation.description import describe_evaluation
from stresspipe.evaluation.intervals import Evaluation, compute_point_estimates
from stresspipe.evaluation.scoring import PairedMetric
from stresspipe.evaluation.secondary import SecondaryAnalyses
from stresspipe.evaluation.secondary_description import describe_secondary_analyses
from stresspipe.evaluation.subgroups import define_subgroups, score_subgroups
from stresspipe.evaluation.summary import StudyPredictions, pool_study_scores, score_study, summarise_cohort
from stresspipe.models.coefficients import summarize_coefficient_file
from stresspipe.steps.split import Fold
from stresspipe.tasks.base import BaselinePredictions, FoldResult, Samples, Task, order_columns
from stresspipe.tasks.missing_data import summarize_missing_data
from stresspipe.tasks.multi_study import restore_study_units
from stresspipe.tasks.sample_flow import describe_unscored_rows, summarize_sample_flow
from stresspipe.utils.methods import METHODS_FILE, Statement, format_statements, reword_sentences, serialize_sentences
from stresspipe.utils.outputs import Files, serialize_json, serialize_parquet
from stresspipe.utils.parallel import ExecutionContext
from stresspipe.utils.protocols import collect_leakage_reasons

_NO_SCORED_ROWS_REASON = (
    "no test row has both an observed target and a model. "
    "Personal models need a split that trains on the test participant"
)
_COMMON_SCALE_NOTE = (
    "Each study's scale was mapped onto a common scale from {}. Predictions and per-study scores are in the original "
    "units."
)
# A fold's result, or the reason why it could not be fitted.
FoldOutcome = FoldResult | str


@dataclass(frozen=True)
class CrossValidationResult:
    """The result of `cross_validate`.

    Attributes
    ----------
    metrics : dict
        The content of metrics.json.
    predictions, folds : DataFrame
        The content of predictions.parquet and folds.parquet.
    extra_files : dict of str to bytes
        The content of the run's other files, by file name.
    """

    metrics: dict[str, Any]
    predictions: pd.DataFrame
    folds: pd.DataFrame
    extra_files: Files

    def to_files(self) -> Files:
        """Serialize the result as the files of an output directory."""
        return {
            "metrics.json": serialize_json(self.metrics),
            "predictions.parquet": serialize_parquet(self.predictions),
            "folds.parquet": serialize_parquet(self.folds),
            **self.extra_files,
        }


@dataclass(frozen=True)
class FoldResults:
    """The outcomes of all folds, with the studies and the task that produced them.

    Attributes
    ----------
    studies : StudyCollection
    task : Task
    samples : Samples
    folds : list of Fold
    outcomes_by_seed : list of list of FoldOutcome
        For each seed, the outcome of each fold.
    leakage_reasons : list of str
        Why the split biases the scores optimistically. The task's reasons are added to these.
    design : list of Statement
        How the training and test rows were chosen.
    """

    studies: StudyCollection
    task: Task
    samples: Samples
    folds: list[Fold]
    outcomes_by_seed: list[list[FoldOutcome]]
    leakage_reasons: list[str]
    design: list[Statement]

    def aggregate(self, evaluation: Evaluation, execution_context: ExecutionContext) -> CrossValidationResult:
        """Compute the run's metrics and tables. All but `over_seeds` come from the first seed."""
        studies, task, folds, outcomes = self.studies, self.task, self.folds, self.outcomes_by_seed[0]
        model_scale_tables = collect_test_predictions(folds, outcomes)
        predictions, by_study = self._split_by_study(*model_scale_tables)
        # Metrics over pooled studies need the common scale. Those of a single study are in its own units.
        table, baselines = model_scale_tables if studies.is_pooled else by_study[studies.name]
        extra_metrics, files = task.compute_extra_metrics(self.samples, table, baselines, evaluation, execution_context)
        if not studies.is_pooled:
            files |= task.build_figure_files(studies.single_study, predictions, execution_context)
        scores = self._score_studies(by_study, evaluation)
        files |= self._add_breakdowns(scores, by_study, evaluation)
        if (permuted := _collect_permuted_predictions(self.samples, folds, outcomes)) is not None:
            add_null_aucs(scores, permuted)
            scores["null_permutations"] = permuted[PERMUTATION].nunique()
        notes = _summarize_fold_notes(folds, outcomes) + studies.cautions
        notes += dict.fromkeys(note for study in studies.studies for note in task.describe_unused_inputs(study))
        if mapped_range := self._format_mapped_range():
            scores["mapped_scale"] = mapped_range
        if not studies.has_common_scale:
            notes.append(_COMMON_SCALE_NOTE.format(format_range(studies.scale)))
        metrics: dict[str, Any] = scores | {
            "task": task.name,
            "target": task.target,
            **task.get_target_params(),
            "construct": studies.construct,
            "reads_responses": task.reads_answers,
            "lead_metric": self._comparison_metric.name,
            "aggregation": dict(task.scoring.aggregation),
            "synthetic": studies.synthetic,
            "labels": sorted({outcome.details["labels"] for outcome in outcomes if isinstance(outcome, FoldResult)}),
            "optimistic": collect_leakage_reasons(task) + self.leakage_reasons,
            "folds": predictions["fold"].nunique(),
            "confidence": evaluation.confidence,
            "resamples": evaluation.resamples,
            "samples": len(self.samples.rows),
            "dropped": self.samples.dropped,
            "notes": notes,
        }
        if len(self.outcomes_by_seed) > 1:
            metrics["over_seeds"] = self._summarize_seeds(list(scores["intervals"]), evaluation)
        files |= _serialize_diagnostics(self.samples, folds, outcomes)
        files |= summarize_coefficient_file(files)
        metrics |= extra_metrics
        metrics |= self._summarize_data(metrics["dropped"])
        files[METHODS_FILE] = self._serialize_methods(metrics, files)
        return CrossValidationResult(metrics, predictions, self._tabulate_folds(), files)

    def _tabulate_folds(self) -> pd.DataFrame:
        """Build the content of folds.parquet: the size, status and scores of each fold."""
        rows = []
        for fold_index, (fold, outcome) in enumerate(zip(self.folds, self.outcomes_by_seed[0], strict=True)):
            row: dict[str, Any] = {"fold": fold_index, "train_rows": len(fold.train), "test_rows": len(fold.test)}
            if isinstance(outcome, str):
                row |= {"status": "n/a", "reason": outcome}
            else:
                predictions = select_predicted_rows(outcome, fold.test).predictions
                if not self.studies.is_pooled:
                    predictions = restore_study_units(predictions, self.studies, self.task, self.samples)
                row |= {"status": "ok", **outcome.details} | compute_fold_scores("test", self.task, predictions)
            rows.append(row)
        return pd.DataFrame(rows)

    def _format_mapped_range(self) -> str | None:
        """Format the range of the scale that the model read, or return None if that is every study's own scale."""
        scale, target = self.samples.response_spec.scale, self.task.target_type
        is_mapped = any(target.prepare_scale(study.scale).codes != scale.codes for study in self.studies.studies)
        return format_range(scale) if is_mapped else None

    def _summarize_data(self, dropped: dict[str, int]) -> dict[str, Any]:
        """Count what each exclusion rule removed, and the missing data of the scored rows."""
        results = zip(self.folds, self.outcomes_by_seed[0], strict=True)
        scored_indices = np.concatenate(
            [
                select_predicted_rows(outcome, fold.test).predictions.index
                for fold, outcome in results
                if isinstance(outcome, FoldResult)
            ]
        )
        arguments = (self.studies, self.task, self.samples, scored_indices)
        return summarize_sample_flow(*arguments, dropped) | {"missing_data": summarize_missing_data(*arguments)}

    def _serialize_methods(self, metrics: dict[str, Any], files: Files) -> bytes:
        """Serialize what the sampling, the fitted steps of each fold, the split and the evaluation did."""
        fits = [outcome.statements for outcome in self.outcomes_by_seed[0] if isinstance(outcome, FoldResult)]
        sampling = self.task.describe_samples(self.studies, self.samples)
        # An external validation has no training rows, and `design` describes its unscored rows.
        if len(self.folds[0].train):
            sampling += describe_unscored_rows(metrics["exclusions"], self.samples)
        analysis = [
            *self.design,
            *describe_evaluation(metrics),
            *describe_secondary_analyses(metrics),
            *self.task.describe_extra_metrics(metrics, files),
        ]
        sentences = reword_sentences([*format_statements(*fits), *format_statements(analysis)], self.task.target)
        return serialize_sentences([*format_statements(sampling), *sentences])

    @property
    def _baselines_read_responses(self) -> bool:
        return SPAN_COLUMN not in self.samples.rows

    @property
    def _comparison_metric(self) -> PairedMetric:
        """The metric of the paired test between the model and the best baseline."""
        return self.task.scoring.select_test_metric(self._baselines_read_responses)

    def _split_by_study(
        self, predictions: pd.DataFrame, baselines: BaselinePredictions
    ) -> tuple[pd.DataFrame, dict[str, StudyPredictions]]:
        """Convert `predictions` to each study's original units, and return them both whole and by study."""
        predictions, *baseline_tables = (
            restore_study_units(table, self.studies, self.task, self.samples)
            for table in (predictions, *baselines.values())
        )
        split_baselines = dict(zip(baselines, map(self.studies.split_by_study, baseline_tables), strict=True))
        return predictions, {
            name: StudyPredictions(rows, {baseline: tables[name] for baseline, tables in split_baselines.items()})
            for name, rows in self.studies.split_by_study(predictions).items()
        }

    def _score_studies(self, by_study: dict[str, StudyPredictions], evaluation: Evaluation) -> dict[str, Any]:
        """Score each study, and pool the scores if there are several."""
        studies, scoring = self.studies, self.task.scoring
        scores = {
            name: score_study(*study, scoring, self._comparison_metric, evaluation) for name, study in by_study.items()
        }
        return pool_study_scores(scores, studies, scoring, evaluation) if studies.is_pooled else scores[studies.name]

    def _add_breakdowns(
        self, scores: dict[str, Any], by_study: dict[str, StudyPredictions], evaluation: Evaluation
    ) -> Files:
        """Add the cohort or the studies' extra metrics, and the secondary analyses, to `scores`. Returns files."""
        task = self.task
        for name, study in by_study.items():
            if self.studies.is_pooled:
                scores["studies"][name] |= task.target_type.compute_extra_metrics(*study)
            else:
                scores["cohort"] = self._summarize_cohort(*study, scores["lead"], evaluation)
        has_spans = not self._baselines_read_responses
        analyses = SecondaryAnalyses(task.scoring, self._comparison_metric, evaluation, task.reads_answers, has_spans)
        return analyses.add_results(scores, by_study)

    def _summarize_cohort(
        self,
        predictions: pd.DataFrame,
        baselines: BaselinePredictions,
        comparison: dict[str, Any] | None,
        evaluation: Evaluation,
    ) -> dict[str, Any]:
        """Describe a single study's participants, and score its subgroups beside the baseline of `comparison`."""
        study = self.studies.single_study
        best_name = comparison["baseline"] if comparison else None
        metric = self.task.scoring.select_breakdown_metric(self._baselines_read_responses)
        subgroups = define_subgroups(study, predictions["participant"].unique())
        return (
            summarise_cohort(study, predictions)
            | score_subgroups(subgroups, predictions, baselines, best_name, metric, self._comparison_metric, evaluation)
            | {"dropped_in_sampling": self.samples.dropped_in_sampling}
        )

    def _summarize_seeds(self, metric_names: list[str], evaluation: Evaluation) -> dict[str, Any]:
        """Compute the mean and standard deviation of each metric over the seeds."""
        scores_by_seed = [
            self._score_studies(
                self._split_by_study(collect_test_predictions(self.folds, outcomes)[0], {})[1], evaluation
            )
            for outcomes in self.outcomes_by_seed
        ]
        scores = pd.DataFrame(scores_by_seed, columns=metric_names)
        return {"seeds": len(scores_by_seed), "mean": dict(scores.mean()), "sd": dict(scores.std())}


def collect_test_predictions(
    folds: list[Fold], outcomes: list[FoldOutcome]
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """Concatenate the folds' test predictions in sample order, for the model and for each baseline.

    Raises NotApplicable if no test row has a prediction.
    """
    test_results = {
        fold_index: select_predicted_rows(outcome, fold.test)
        for fold_index, (fold, outcome) in enumerate(zip(folds, outcomes, strict=True))
        if isinstance(outcome, FoldResult)
    }
    if all(result.predictions.empty for result in test_results.values()):
        reason = next((outcome for outcome in outcomes if isinstance(outcome, str)), _NO_SCORED_ROWS_REASON)
        raise NotApplicable(f"No fold can be scored: {reason}.")
    table = pd.concat(result.predictions.assign(fold=fold_index) for fold_index, result in test_results.items())
    table = order_columns(table).astype({"y_pred": table["y_true"].dtype})
    order = np.argsort(table.index, kind="stable")
    predictions = table.take(order).reset_index(drop=True)
    # A baseline without class probabilities must not inherit the model's.
    shared_columns = predictions.drop(columns=predictions.filter(regex="^probability_").columns)

    def collect_baseline(name: str) -> pd.DataFrame:
        outputs = pd.concat(pd.DataFrame(result.baselines[name]) for result in test_results.values())
        return shared_columns.assign(**outputs.take(order).reset_index(drop=True))

    return predictions, {name: collect_baseline(name) for name in next(iter(test_results.values())).baselines}


def select_predicted_rows(result: FoldResult, row_indices: np.ndarray) -> FoldResult:
    """Select the rows in `row_indices` whose `y_pred` is not missing."""
    predictions = result.predictions
    return result.select_rows(predictions.index.isin(row_indices) & predictions["y_pred"].notna().to_numpy())


def compute_fold_scores(prefix: str, task: Task, predictions: pd.DataFrame) -> dict[str, float]:
    """Compute the point estimates of the task's metrics for one fold, under the keys `<prefix>_<metric>`."""
    if predictions.empty:
        return {}
    scores = compute_point_estimates(task.scoring.scorer, predictions.assign(fold=0))
    return {f"{prefix}_{name}": value for name, value in scores.items()}


def _collect_permuted_predictions(
    samples: Samples, folds: list[Fold], outcomes: list[FoldOutcome]
) -> pd.DataFrame | None:
    """Concatenate the folds' predictions on permuted test rows. Returns None if the task makes none."""
    tables = [
        outcome.permuted_predictions[outcome.permuted_predictions.index.isin(fold.test)].assign(fold=fold_index)
        for fold_index, (fold, outcome) in enumerate(zip(folds, outcomes, strict=True))
        if isinstance(outcome, FoldResult) and outcome.permuted_predictions is not None
    ]
    if not tables:
        return None
    return pd.concat(tables).dropna(subset="y_prob").join(samples.rows.filter(["participant", STUDY_COLUMN]))


def _summarize_fold_notes(folds: list[Fold], outcomes: list[FoldOutcome]) -> list[str]:
    """List each distinct note of the folds, with the number of folds that it applies to if there are several."""
    note_counts: Counter[str] = Counter()
    for fold, outcome in zip(folds, outcomes, strict=True):
        if isinstance(outcome, str):
            note_counts[f"Not scored: {outcome}."] += 1
            continue
        note_counts.update(outcome.notes)
        if outcome.predictions["y_pred"][outcome.predictions.index.isin(fold.test)].isna().any():
            note_counts["Participants with no training rows were not scored."] += 1
    if len(folds) == 1:
        return sorted(note_counts)
    return [f"{note} ({count} of {len(folds)} folds)" for note, count in sorted(note_counts.items())]


def _serialize_diagnostics(samples: Samples, folds: list[Fold], outcomes: list[FoldOutcome]) -> Files:
    """Concatenate the folds' diagnostic tables as Parquet files. Per-participant tables keep only test participants."""
    tables_by_name: dict[str, list[pd.DataFrame]] = {}
    for fold_index, (fold, outcome) in enumerate(zip(folds, outcomes, strict=True)):
        if isinstance(outcome, str):
            continue
        test_ids = samples.rows["participant"].iloc[fold.test]
        for name, table in outcome.tables.items():
            test_table = table[table["participant"].isin(test_ids)] if "participant" in table else table
            tables_by_name.setdefault(name, []).append(test_table.assign(fold=fold_index))
    return {f"{name}.parquet": serialize_parquet(pd.concat(tables)) for name, tables in tables_by_name.items()}
