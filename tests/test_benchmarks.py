"""The benchmarks at sizes too small to time: they run, they check their results, and they rewrite their page."""

import importlib
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the benchmarks need wait4")


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/benchmarks")
    return importlib.import_module


QUICK = {"fib": 15, "compiling": ["lse.nab"], "strategies": {"lse": 200}, "iteration": 300}
SLOW = {"cps": [50], "pure": 5, "checkpoints": 10, "growth": 2}


@pytest.mark.parametrize(
    ("name", "size"), [*QUICK.items(), *[pytest.param(*case, marks=pytest.mark.slow) for case in SLOW.items()]]
)
def test_a_small_run_passes_its_checks_and_gives_a_table(load, name, size):
    headings, *rows = load("cases").CASES[name](load("measure").Bench(repeats=1), size)
    assert {len(row) for row in rows} == {len(headings)}


def test_the_tenth_derivative_is_the_one_that_its_benchmark_expects(load):
    assert load("measure").Bench(repeats=1).nablam("taylor.nab", 10, expect=[load("cases").by_cauchy(10)]).seconds > 0


def test_a_gradient_takes_at_most_five_times_the_operations_of_its_function(load):
    _, *rows = load("cases").operations(None)
    assert [row[0] for row in rows if 1 < float(row[4]) <= 5] == list(load("first_order").TASKS), rows


@pytest.mark.parametrize("expect", [[56], [55, 55], []])
def test_a_wrong_result_stops_the_run(load, expect):
    with pytest.raises(SystemExit, match=r"gives \[55\.0\]"):
        load("measure").Bench(repeats=1).peer("fib.py", 10, expect=expect)


def test_each_benchmark_has_a_table_that_a_run_replaces(load):
    cases, page = load("cases").CASES, load("page")
    text = page.PAGE.read_text(encoding="utf-8")
    for name in cases:
        text = page.with_figures(page.with_figures(text, name, "STALE"), name, f"FRESH {name}")
    assert "STALE" not in text
    assert all(f"<!-- {name} -->\nFRESH {name}\n<!-- end -->" in text for name in cases)
