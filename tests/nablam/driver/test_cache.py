import os
import sys
from pathlib import Path

import pytest
from support import ROOT

import nablam
from nablam import driver
from nablam.cli import options
from nablam.driver import cache
from nablam.lang.library import contents


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("NABLAM_NO_CACHE", raising=False)
    monkeypatch.setattr(cache, "user_cache_path", lambda name: tmp_path / "cache")
    return tmp_path / "cache" / "programs"


@pytest.fixture
def compiles(folder, monkeypatch):
    """Grows by one each time that the passes start."""
    started, stages = [], options.stages
    monkeypatch.setattr(options, "stages", lambda *given: started.append(1) or stages(*given))
    return started


def test_a_second_run_says_all_that_the_first_did_without_compiling(command, compiles, backend):
    Path("a.nab").write_text(
        "let f = function Some x -> 1 / x\nlet () = print 1; print (f (Some (Array.length Sys.argv - 1)))"
    )
    first = command("a.nab", "--backend", backend)
    assert "warning" in first.err and "a.nab:1:28: runtime error" in first.err
    assert command("a.nab", "--backend", backend) == first
    assert (command("a.nab", "more", "--backend", backend).out, len(compiles)) == ("1\n1\n", 1)


PLUGIN = "from nablam.lang.primitives import Primitive\nPRIMITIVES = [Primitive('own', 'int -> int', lambda n: n + 1)]"


@pytest.mark.parametrize(
    ("file", "old", "new", "printed"),
    [
        ("a.nab", "own k", "own (k + 1)", "(3, 1.0)"),
        ("b.nab", "#use", "let k = 7 #use", "(8, 1.0)"),
        ("empty.nab", "", "let k = 5", "(6, 1.0)"),
        ("own.py", "n + 1", "n + 2", "(3, 1.0)"),
        ("own.nab", "= !d_x\n", "= 2.0 * !d_x\n", "(2, 2.0)"),
    ],
)
def test_a_change_in_any_input_counts(command, folder, file, old, new, printed):
    Path("a.nab").write_text('let k = 1\n#use "b.nab"\nlet () = print (own k, grad sin 0.0)')
    Path("b.nab").write_text('#use "empty.nab"')
    Path("empty.nab").write_text("")
    Path("own.py").write_text(PLUGIN)
    Path("own.nab").write_text((ROOT / "examples/strategies/wengert.nab").read_text())
    words = "a.nab", "--plugin", "own.py", "--ad", Path("own.nab").resolve()
    assert command(*words).out == "(2, 1.0)\n"
    Path(file).write_text(Path(file).read_text().replace(old, new))
    contents.cache_clear()  # Of the strategy's file, which a new process would read afresh.
    assert command(*words).out == f"{printed}\n"


@pytest.mark.parametrize("at_first", ["", "import amount"])
def test_a_module_that_a_plugin_imports_counts_even_if_it_keeps_its_date(command, compiles, monkeypatch, at_first):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("own.py").write_text(f"{at_first}\n" + PLUGIN.replace("n + 1", "n + __import__('amount').K"))
    Path("other.py").write_text(PLUGIN)
    command("eval", "0", "--plugin", "other.py")  # So that Nablam has imported all that it needs.
    compiles.clear()
    for amount in (1, 2):
        Path("amount.py").write_text(f"K = {amount}")
        os.utime("amount.py", (0, 0))
        for _ in range(2):
            for module in ("amount", "<plugin own.py>"):  # As in a new process.
                sys.modules.pop(module, None)
            assert command("eval", "own 10", "--plugin", "own.py").out == f"{10 + amount}\n"
    assert len(compiles) == 2


def test_options_and_nablam_itself_count(command, compiles, monkeypatch):
    for words in [[], ["--ad", "ref"], ["--pure"], ["--trap-nan"], ["--until", "anf"], ["--trace", "loss"], []]:
        assert command("layers.nab", *words).out == "2.0\n"
    assert len(compiles) == 6
    assert str(ROOT.resolve() / "lang" / "library" / "__init__.py") in str(cache._version())
    monkeypatch.setattr(cache, "_version", lambda: "newer")
    assert (command("layers.nab").out, len(compiles)) == ("2.0\n", 7)


def test_a_damaged_entry_or_folder_is_a_miss(command, folder):
    command("eval", "1")
    (entry,) = folder.iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert command("eval", "1") == (0, "1\n", "")
    entry.unlink(), folder.rmdir(), folder.write_text("")
    assert command("eval", "1") == (0, "1\n", "")


def test_the_entries_that_were_used_longest_ago_go(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    for number in (1, 2, 1, 3):
        cache.cached(number, [], lambda: bytes(1000))
        for entry in folder.iterdir():
            os.utime(entry, (0, entry.stat().st_mtime - 10))
    assert [cache.cached(number, [], lambda: None) is None for number in (1, 3, 2)] == [False, False, True]


@pytest.mark.slow
def test_a_call_from_python_is_compiled_once_for_its_text_places_types_and_settings(folder, backend, monkeypatch):
    started, steps_until = [], driver.steps_until
    monkeypatch.setattr(driver, "steps_until", lambda *given: started.append(1) or steps_until(*given))

    def call(text, x, **settings):
        return nablam.compile(text, backend=backend, **settings).f(x), len(started)

    assert [call("let f x = x * x", 3) for _ in range(2)] == [(9, 1), (9, 1)]
    assert call("let f x = x + x", 3) == (6, 2)
    assert call("let f x = x + x", 0.5) == (1.0, 3)
    assert call("let f x = x + x", 0.5, ad="ref") == (1.0, 4)
    for line in (1, 2, 2):
        with pytest.raises(nablam.Error) as raised:
            call("\n" * (line - 1) + "let f x = 1 mod x", 0)
        assert raised.value.span.line == line
    assert len(started) == 6


def test_a_file_with_two_names_uses_the_files_beside_the_one_that_is_read(command, folder):
    for name in ("here", "there"):
        Path(name).mkdir()
    Path("a.nab").write_text('#use "b.nab"\n#use "there/c.nab"\nlet () = print k')
    Path("b.nab").write_text('#use "here/c.nab"')
    Path("here/c.nab").write_text('#use "k.nab"')
    Path("there/c.nab").symlink_to("../here/c.nab")
    for k in (1, 2):
        Path("here/k.nab").write_text(f"let k = {k}")
        assert command("a.nab").out == f"{k}\n"
