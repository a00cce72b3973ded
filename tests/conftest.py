import os
import shlex
import shutil
import sys
from typing import NamedTuple

import pytest

from nablam.cli import main
from nablam.driver import room

os.environ["NABLAM_NO_CACHE"] = "1"  # Tests patch passes, which no key of the cache could notice.
pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: runs only with --slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("needs --slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with room():
        return (yield)


@pytest.fixture(scope="session")
def c_compiler():
    if not shutil.which(shlex.split(os.environ.get("CC") or "cc")[0]):
        pytest.skip("needs a C compiler: `cc`, or the one that $CC names")


@pytest.fixture(scope="module", params=["interp", pytest.param("c", marks=pytest.mark.slow)])
def backend(request):
    if request.param == "c":
        request.getfixturevalue("c_compiler")
    return request.param


LAYERS = """\
let scale a x = a * x
let loss w =
  let layers = [scale w; sin] in
  List.fold_left (fun x f -> f x) 2.0 layers
let () = print (grad loss 0.0)
"""


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `nablam` in this process, in a folder that has `layers.nab`, which prints the slope of sin 2w at 0."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "layers.nab").write_text(LAYERS)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["nablam", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Done(stop.value.code or 0, *capsys.readouterr())

    return run
