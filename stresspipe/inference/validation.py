"""External validation: the scores of a saved model on a labelled study."""

import numpy as np

from stresspipe.aggregation import CrossValidationResult, FoldResults
from stresspipe.data.collection import StudyCollection
from stresspipe.data.overlap import compute_signature, count_shared_participants
from stresspipe.data.study import Study
from stresspipe.errors import UserError
from stresspipe.evaluation.intervals import Evaluation
from stresspipe.inference.validation_methods import DEVELOPMENT_STATEMENT, describe_validation
from stresspipe.serialization.model_file import SavedModel
from stresspipe.steps.split import Fold
from stresspipe.tasks.detection import Detection
from stresspipe.tasks.multi_study import build_samples
from stresspipe.utils.parallel import ExecutionContext

_SAME_DATA_REASON = "the model was fitted on this same data"
_REFITTED_BASELINES_NOTE = (
    "This model was saved without calibrated baselines, so they were fitted on this study, which favours them."
)


def validate_model(
    model: SavedModel,
    study: Study,
    evaluation: Evaluation,
    execution_context: ExecutionContext,
    min_reports: int = 1,
    device: str = "cpu",
) -> CrossValidationResult:
    """Score a saved model on a labelled study, as a single test fold.

    The baselines are those that were fitted with the model. If it has no calibrated ones, they are fitted on `study`.

    Parameters
    ----------
    model : SavedModel
    study : Study
        It may have another response scale and calendar than the training data.
    evaluation : Evaluation
    execution_context : ExecutionContext
    min_reports : int, default 1
        The minimum number of responses per participant. It applies only to detection.
    device : str, default "cpu"
        The device of any neural network in the model.

    Returns
    -------
    CrossValidationResult
    """
    model = model.prepare_for(study, device)
    task, rules = model.task, model.provenance.format_rules
    if isinstance(task, Detection):
        task.preprocessing.min_reports = min_reports
    elif min_reports > 1:
        raise UserError("validate.min_reports has no effect on a forecaster. See data.daily.min_answered_days.")
    study = task.build_series(study)
    # Repeated submissions stay excluded for every format, because the first of them would leak the label of the next.
    aligned_study, notes = model.provenance.align_study(rules.restore_parsing(study), task, is_external=True)
    with execution_context.time_step("features"):
        samples = build_samples(aligned_study, task, execution_context, with_permutations=True)
    row_indices = np.arange(len(samples.rows))
    if not rules.has_calibrated_baselines:
        task.fit_baselines(samples, row_indices)
        notes.append(_REFITTED_BASELINES_NOTE)
    with execution_context.time_step("predict"):
        outcome = task.evaluate_rows(samples, row_indices)
        outcome.permuted_predictions = task.predict_permuted(samples, row_indices)
    outcome.statements = [DEVELOPMENT_STATEMENT, *task.describe_fit()]
    outcome.details["labels"] = task.describe_target(samples.response_spec, study)
    annotated_study = study.copy_with(
        sensors=aligned_study.sensors,
        cautions=notes + study.cautions,
        synthetic=study.synthetic or model.provenance.synthetic,
    )
    studies, folds = StudyCollection.from_data(annotated_study), [Fold(row_indices[:0], row_indices)]
    leakage_reasons = _find_training_overlap(model, study)
    design = describe_validation(model, study, samples, outcome.predictions, has_overlap=bool(leakage_reasons))
    results = FoldResults(studies, task, samples, folds, [[outcome]], leakage_reasons, design)
    with execution_context.time_step("evaluation"):
        return results.aggregate(evaluation, execution_context)


def _find_training_overlap(model: SavedModel, study: Study) -> list[str]:
    """Return a data leakage reason if `model` was fitted on participants of `study`, and otherwise an empty list."""
    signature = model.provenance.signature
    # The fingerprint covers whole files, from which `data.where` may select other participants than in training.
    if study.fingerprint in model.provenance.fingerprints and (
        signature is None or not len(signature) or np.isin(compute_signature(study), signature).any()
    ):
        return [_SAME_DATA_REASON]
    if signature is None or not (shared_count := count_shared_participants(study, signature)):
        return []
    return [f"the model was fitted on the responses of at least {shared_count:,} of these participants"]
