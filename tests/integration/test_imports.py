"""Slow libraries are imported lazily, because imports dominate the run time of a short command."""

import subprocess
import sys

import pytest

from stresspipe.utils.instantiation import instantiate
from stresspipe.utils.protocols import compute_requested_metadata


@pytest.mark.parametrize(
    ("module", "slow_modules"),
    [
        ("stresspipe.cli", {"numpy", "pandas", "sklearn"}),
        ("stresspipe.api", {"hydra", "torch", "xgboost"}),
        ("stresspipe.experiment.job", {"fastavro", "matplotlib", "numba", "pyreadstat", "torch", "xgboost"}),
    ],
)
def test_module_import_defers_slow_libraries(module, slow_modules):
    imported_modules = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not slow_modules & set(imported_modules.split())


@pytest.mark.parametrize(
    "arguments", [["--help"], ["modle=svm"], ["-m", "model=svn,knn"], ["--cfg", "job"]], ids=" ".join
)
def test_command_without_job_does_not_import_numpy(tmp_path, arguments):
    program = "import atexit, sys, stresspipe.cli; atexit.register(lambda: print('numpy' in sys.modules))"
    command = [sys.executable, "-P", "-c", f"{program}; stresspipe.cli.main()", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.stdout.splitlines()[-1] == "False"


class AnnotatedEstimator:
    def __init__(self, size: OnlyForTypeChecking = 1):  # noqa: F821
        self.size = size

    def fit(self, X: OnlyForTypeChecking, groups: OnlyForTypeChecking):  # noqa: F821
        return self


def test_instantiate_accepts_unresolvable_annotations():
    model = instantiate({"_target_": f"{__name__}.AnnotatedEstimator", "size": 3}, "model")
    assert model.size == 3
    assert compute_requested_metadata(model.fit, groups=lambda: "participants", levels=lambda: "levels") == {
        "groups": "participants"
    }
