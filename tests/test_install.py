"""The package as a user gets it. These need uv, git and a package index, so they run only with --slow, as in CI."""

import shutil
import subprocess

import pytest
from support import ROOT

pytestmark = pytest.mark.slow
LINKED = ("lang", "passes", "runtime")
LEFTOVERS = shutil.ignore_patterns(".*", "build", "dist", "*.egg-info", "__pycache__")


def call(*command, cwd):
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(source):
    call("uv", "build", cwd=source)  # By way of a source distribution.
    (built,) = (source / "dist").glob("*.whl")
    return built


def git_url(source):
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Copy"]):
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *words, cwd=source)
    return f"git+{source.as_uri()}"


def files(folder):
    found = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    return {path.relative_to(folder) for path in found}


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_outside_the_checkout_it_runs_a_script(package, tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source, symlinks=True, ignore=LEFTOVERS)
    call("uv", "venv", venv, cwd=tmp_path)
    call("uv", "pip", "install", "--python", venv, package(source), cwd=tmp_path)
    shutil.rmtree(source)

    (tmp_path / "cube.nab").write_text("let () = print (grad (fun x -> x * x * x) 2.0)")
    assert call(venv / "bin/nablam", "run", "cube.nab", cwd=tmp_path) == "12.0\n"

    (site,) = venv.glob("lib/*/site-packages")
    assert files(ROOT / "nablam") <= files(site / "nablam")
    for folder in LINKED:
        assert files(site / "nablam" / folder) == files(ROOT / folder)
        assert not (site / folder).exists()


def test_a_clone_without_symbolic_links_installs_and_runs_in_its_root(tmp_path):
    source, clone, venv = tmp_path / "source", tmp_path / "clone", tmp_path / "venv"
    shutil.copytree(ROOT, source, symlinks=True, ignore=LEFTOVERS)
    git_url(source)
    call("git", "clone", "--config", "core.symlinks=false", source, clone, cwd=tmp_path)
    assert all((clone / "nablam" / folder).is_file() for folder in LINKED)

    call("uv", "venv", venv, cwd=tmp_path)
    call("uv", "pip", "install", "--python", venv, ".", cwd=clone)
    example = ("run", "examples/closure.nab")
    assert call(venv / "bin/python", "-m", "nablam", *example, cwd=clone) == "5.010007503399555\n"
    assert call("uv", "run", "nablam", *example, cwd=clone) == "5.010007503399555\n"
    assert " passed" in call("uv", "run", "pytest", "-n0", "tests/passes/test_lift.py", cwd=clone)
