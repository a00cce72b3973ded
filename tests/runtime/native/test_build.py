"""The compiler and the cache."""

import os
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import nablam

from nablam.runtime.native import CompilerUnavailable

PROGRAM = "print_string Sys.argv.(1)"


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """An empty cache, and a function that counts the libraries built since."""
    log, compiler = tmp_path / "log", tmp_path / "my cc"
    log.touch()
    compiler.write_text(f'#!/bin/sh\necho "$@" >> {shlex.quote(str(log))}\nexec {os.environ.get("CC", "cc")} "$@" -O0')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", shlex.quote(str(compiler)))
    monkeypatch.setattr("nablam.runtime.native.build.user_cache_path", lambda name: tmp_path / "cache")
    return lambda: log.read_text().count("-shared")


def test_a_build_is_kept_until_the_source_or_the_flags_change(build, builds, monkeypatch):
    assert [build(PROGRAM).native(n).output for n in "ab"] == ["a", "b"]
    assert builds() == 1
    assert build(PROGRAM.replace("1", "0")).native().output == "test.nab"
    monkeypatch.setenv("CC", os.environ["CC"] + " -g")
    build(PROGRAM)
    assert builds() == 3


def test_a_damaged_entry_is_built_again(build, builds, tmp_path):
    build(PROGRAM)
    for count, damage in enumerate([lambda data: data[:5000], lambda data: data[:-900] + b"?" + data[-899:]], 2):
        (path,) = (tmp_path / "cache").rglob("*.so")
        data = path.read_bytes()
        path.unlink()  # This process still has the old file mapped.
        path.write_bytes(damage(data))
        assert (build(PROGRAM).native("a").output, builds()) == ("a", count)
        assert len(list((tmp_path / "cache").rglob("*.so"))) == 1


def test_the_cache_drops_what_was_used_longest_ago(build, builds, tmp_path, monkeypatch):
    build(PROGRAM)
    (old,) = (tmp_path / "cache").rglob("*.so")
    os.utime(old.parent, (0, 0))
    monkeypatch.setattr("nablam.runtime.native.build.LARGEST_CACHE", old.stat().st_size + 100)
    assert build(PROGRAM.replace("1", "0")).native().output == "test.nab"
    assert not old.exists()


def test_builds_at_the_same_time_leave_a_good_entry(build, builds, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda n: build(PROGRAM).native(n).output, "abc")) == ["a", "b", "c"]
    before = builds()
    assert (build(PROGRAM).native("d").output, builds()) == ("d", before)
    assert {path.suffix for path in (tmp_path / "cache").glob("native/*/*")} == {".so", ".o"}


def test_a_cache_that_cannot_be_written_only_costs_time(build, builds, tmp_path):
    (tmp_path / "cache").write_text("a file in the way")
    assert build(PROGRAM).native("a").output == "a"


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("no-such-cc", "cannot be run"), ("'cc", "cannot be run"), ("false", "failed"), ("true", "cannot be .* loaded")],
)
def test_a_compiler_that_does_not_work_is_named(build, builds, monkeypatch, compiler, message):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(CompilerUnavailable, match=message):
        build(PROGRAM)


def test_the_command_says_so_in_one_line(monkeypatch):
    monkeypatch.setenv("CC", "no-such-cc")
    done = nablam("eval", "--backend", "c", "1")
    assert done.returncode
    assert done.stderr.count("\n") == 1
    assert "no-such-cc" in done.stderr
