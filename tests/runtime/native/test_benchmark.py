"""The native benchmark runs, and its check can fail."""

import subprocess
import sys

import pytest
from support import ROOT

FOLDER = ROOT / "examples" / "benchmarks" / "native"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")


def python(*words):
    return subprocess.run([sys.executable, *words], cwd=FOLDER, capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_a_task_is_checked_and_timed():
    done = python("run.py", "llsq", "--only-c")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("| llsq |") == 3


@pytest.mark.parametrize(("got", "wanted"), [([0.0], [8e-6]), ([0.0], [0.0]), ([1.0], [1.0, 1.0])])
def test_zeros_and_short_results_do_not_pass(got, wanted):
    done = python("-c", f"import numpy, systems; systems.check({got}, numpy.array({wanted}))")
    assert "systems.Wrong" in done.stderr
