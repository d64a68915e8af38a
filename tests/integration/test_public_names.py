"""The import paths in the manual are stable, and each is the definition site of its names."""

import subprocess
import sys
from importlib import import_module

import pytest

import stresspipe
from tests.support.helpers import make_diary

NAMES_BY_MODULE = {
    "chaos": "analyse surrogate_test divergence",
    "data.spec": "describe",
    "data.study": "Study",
    "evaluation.intervals": "Evaluation",
    "factor": "Factor Positive",
    "models.blend": "Blend BlendRegressor",
    "models.boosting": "XGBoost XGBoostRegressor",
    "models.classical": "Logistic LinearRegressor NaiveBayes NearestNeighbours NearestNeighboursRegressor",
    "models.multilayer": "MultilayerPerceptron MultilayerPerceptronRegressor",
    "models.personalization": "Generalised",
    "models.stack": "Stack StackRegressor",
    "models.support_vectors": "SupportVectors SupportVectorsRegressor",
    "models.trees": "DecisionTree DecisionTreeRegressor RandomForest RandomForestRegressor",
    "models.tuning": "TunedXGBoost TunedXGBoostRegressor",
    "runner": "cross_validate",
    "sensors.base": "Sensor Columns Recording",
    "sensors.streams": "HOUR Event Stream",
    "steps.alignment": "PastAlignment",
    "steps.features.blocks": "Block",
    "steps.features.extraction": "Features",
    "steps.preparation": "Preparation",
    "steps.preprocessing": "Preprocessing",
    "steps.resampling": "SmoteNC RandomResampling WithinPeople NoResampling",
    "steps.selection": "Lasso Variance Correlation RecursiveElimination TreeImportance Chain",
    "steps.split": "LeaveOneSubjectOut LeaveOneStudyOut GroupKFold KFold TimeSeriesKFold PartialPersonalization Fold",
    "tasks.detection": "Detection",
}
PUBLIC_PATHS = [f"stresspipe.{module}.{name}" for module, names in NAMES_BY_MODULE.items() for name in names.split()]


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_public_path_is_importable_and_defines_its_class(path):
    module_name, _, name = path.rpartition(".")
    public_object = getattr(import_module(module_name), name)
    if isinstance(public_object, type):
        assert f"{public_object.__module__}.{public_object.__name__}" == path


@pytest.mark.parametrize(
    "name", ["run", "load", "features", "read_study", "read_decisions", "Study", "Result", "UserError", "NotApplicable"]
)
def test_package_exports_public_name(name):
    assert name in stresspipe.__all__
    assert getattr(stresspipe, name).__name__ == name


def test_feature_block_reaches_the_scale_through_its_participant():
    study = stresspipe.Study.from_frames(make_diary(), scale=range(1, 8))
    scale = study.person("a").study.scale
    assert (len(scale.codes), scale.top_level) == (7, 7)


def test_synthetic_module_is_executable_and_lists_its_generators(tmp_path):
    command = [sys.executable, "-m", "stresspipe.synthetic", "--help"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert all(name in result.stdout + result.stderr for name in ("demo", "kemophone", "tesserae"))
