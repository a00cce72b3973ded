"""What users could write or store with the release 8afeed3. The files in `stored/` are never edited."""

import subprocess
import sys

import pytest
from support import ROOT, holds, nablam

from nablam.cli.verify import Outcome

STORED = ROOT / "tests/released/stored"


@pytest.mark.parametrize("backend", ["interp", "c"])
@pytest.mark.parametrize("path", sorted(STORED.glob("*.nab")), ids=lambda path: path.name)
def test_a_program_or_a_saved_dump_prints_what_it_did(path, backend, request):
    if backend == "c":
        request.getfixturevalue("c_compiler")
    done = nablam("run", path, "--backend", backend)
    assert done.returncode == 0, done.stderr
    holds(path.read_text(encoding="utf-8"), Outcome(done.stdout, None))


def test_the_python_api_and_its_pickles_hold():
    done = subprocess.run([sys.executable, STORED / "python_api.py"], capture_output=True, text=True, check=False)
    assert done.stdout == "holds\n", done.stderr


def test_a_plugin_still_loads_and_verifies():
    done = nablam("verify", STORED / "saved_ad_dump.nab", "--plugin", STORED / "plugin.py")
    assert done.returncode == 0, done.stderr
    assert "strength" in done.stdout
