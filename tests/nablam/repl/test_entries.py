import pytest

from nablam.repl.entries import entries, is_ready


@pytest.mark.parametrize(
    "parts",
    [
        ["1", "2", "-3", "!r"],
        ["1 +\n2", "3"],
        ["let f x = x\n  + 1", "f 2"],
        ["  let a = 1", "  let b =\n    2", "  b"],
        ["let f = function\n| 0 -> 1\n\n(* the rest *)\n| _ -> 2\n", "f 1"],
        ["type t = A\n| B", "let rec f x = g x\nand g x = f x", "if true then 1\nelse 2"],
        ["let x = 1\nin\nprint x;\nprint x", "x"],
        ["r := 1;", "let y = 2"],
        ['"a;;\nb"', "(* c;;\nd *) 1", "android"],
        ["let x = (1 +;;", "  2"],
        ["let x = (1 +", ":type 1", "1\n:: []"],
        ["1 + )", "2"],
    ],
)
def test_where_entries_end(parts):
    assert list(entries("\n".join(parts).split("\n"))) == parts


@pytest.mark.parametrize("line", ["1;;", ":type 1"])
def test_a_sealed_entry_does_not_wait_for_the_next_line(line):
    lines = iter([line, "next"])
    assert (next(entries(lines)), next(lines)) == (line, "next")


@pytest.mark.parametrize(
    "typed",
    [
        "",
        "1",
        "1 + )",
        ":t 1 +",
        "function _ -> 1",
        "let f x =\n  x",
        "function\n| _ -> 1\n",
        "function\n| _ -> 1;;",
        "(1 +\n\n",
    ],
)
def test_enter_runs(typed):
    assert is_ready(typed)


@pytest.mark.parametrize(
    "typed",
    [
        "1 +",
        "let f x =\n",
        '"a',
        "(* a",
        "function\n| 0 -> 1",
        "let () =\n  print 1;",
        "let () =\n  if a then b",
        "1\n(2",
    ],
)
def test_enter_waits(typed):
    assert not is_ready(typed)
