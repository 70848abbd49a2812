"""The disk cache, across real processes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mhkernels
from mhkernels.compiler import compile_density, store

from .harness import VALUE, agrees, vector_call

SCRIPT = """
import sys
import numpy as np
from scipy.special import i0
import helper
from tests.compiler.harness import VALUE, compile_density, evaluate, vector_call

def density(x, y):
    return helper.shift(np.sum(np.log(y) * x[0])) + i0(x[0])

call = vector_call(density, 1, np.arange(1.0, int(sys.argv[1])))
done, row = evaluate(compile_density(call, VALUE), [0.5])
assert done and np.isclose(row.item(), call(np.array([0.5])))
print("built" if "mhkernels.compiler.build" in sys.modules else "loaded")
assert "scipy.stats" not in sys.modules and "pandas" not in sys.modules
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("def shift(value):\n    return value + 1\n")
    paths = os.pathsep.join(
        map(str, [Path(mhkernels.__file__).parents[1], Path(__file__).parents[2]])
    )
    settings = {"MHKERNELS_CACHE": str(tmp_path / "cache"), "PYTHONPATH": paths}

    def start(length=20):
        command = [sys.executable, "-B", str(tmp_path / "script.py"), str(length)]
        return subprocess.Popen(
            command, env=os.environ | settings, stdout=subprocess.PIPE, text=True
        )

    return start


def outcome(process):
    text, _ = process.communicate()
    assert process.returncode == 0
    return text.strip()


def test_shared_reused_edited_and_damaged(start, tmp_path):
    assert "built" in [outcome(process) for process in [start(), start()]]
    assert outcome(start(length=75)) == "loaded"
    (tmp_path / "helper.py").write_text("def shift(value):\n    return value + 2\n")
    assert outcome(start()) == "built"
    folder = tmp_path / "cache" / "densities"
    for number, path in enumerate(folder.iterdir()):
        assert os.name != "posix" or path.stat().st_mode & 0o077 == 0
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content[:100] if number else content)
    assert outcome(start()) == "built"
    assert outcome(start()) == "loaded"


def test_a_folder_that_cannot_be_written(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "cache_folder", lambda name: tmp_path / "gone")
    agrees(lambda x: 17 * x[0], [1.0])
    monkeypatch.setattr(store, "cache_folder", lambda name: None)
    agrees(lambda x: 19 * x[0], [1.0])


def test_size_is_bounded(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "cache_folder", lambda name: tmp_path)
    monkeypatch.setattr(store, "MAX_BYTES", 5000)
    for factor in range(6):
        compile_density(vector_call(eval(f"lambda x: {factor}.25 * x[0]"), 1), VALUE)
    sizes = [path.stat().st_size for path in tmp_path.iterdir()]
    assert 0 < len(sizes) < 6
    assert sum(sizes) <= 5000
