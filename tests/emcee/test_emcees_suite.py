"""The tests that ship with emcee, run on our layer. None is excluded."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from mhkernels import emcee

ROOT = Path(__file__).parents[2]
COLLECTED = 126
ALIAS_HOLDS = """
def test_alias():
    from emcee.ensemble import EnsembleSampler

    assert EnsembleSampler.__module__ == "mhkernels.emcee.ensemble"
"""


def test_all_of_emcees_own_tests_pass(real, tmp_path):
    pytest.importorskip("h5py")
    assert real.__version__ == emcee.__version__, "the layer follows another release of emcee"
    # Left inside emcee's package, they would be imported through it.
    folder = shutil.copytree(
        Path(real.__file__).parent / "tests",
        tmp_path / "theirs",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    (folder / "test_alias.py").write_text(ALIAS_HOLDS)
    (tmp_path / "pytest.ini").touch()
    options = ["-q", "--tb=short", "--junitxml=report.xml", "-p", "tests.emcee.as_emcee"]
    # On the tiny matrices of KDEMove, BLAS threads only wait for each other.
    settings = {"PYTHONPATH": str(ROOT), "PYTEST_ADDOPTS": "", "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *options, folder.name],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    report = ElementTree.parse(tmp_path / "report.xml")
    assert len(report.findall(".//testcase")) == COLLECTED + 1
    # emcee's tests themselves give up where HDF5 has no longdouble.
    lacking = not real.backends.hdf.does_hdf5_support_longdouble()
    assert len(report.findall(".//skipped")) == (2 if lacking else 0), result.stdout
