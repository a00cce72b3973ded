"""The examples that take arguments. `test_programs.py` runs the others."""

import math

import pytest
from support import ROOT, stage

from nablam.cli.verify import outcome
from nablam.runtime.machine import MAX_DEPTH


@pytest.fixture(scope="module")
def fit():
    program = stage((ROOT / "examples/fit_csv.nab").read_text(encoding="utf-8"))
    return lambda *paths: outcome(program, ["fit_csv.nab", *map(str, paths)], MAX_DEPTH)


def fitted(result):
    assert result.error is None, result.error
    return [float(line.partition(" = ")[2]) for line in result.output.splitlines()]


def test_the_fit_finds_the_curve_that_the_sample_was_rounded_from(fit):
    *parameters, error = fitted(fit(ROOT / "examples/cooling.csv"))
    assert parameters == pytest.approx([70, 0.08, 21], rel=0.005)
    assert error < 0.05


@pytest.mark.parametrize(("a", "k", "c"), [(3, 1.5, -2), (-500, 0.3, 1000)])
def test_the_fit_recovers_an_exact_curve(fit, tmp_path, a, k, c):
    (tmp_path / "exact.csv").write_text("".join(f"{t},{a * math.exp(-k * t) + c}\n" for t in range(1, 9)))
    assert fitted(fit(tmp_path / "exact.csv")) == [a, k, c, 0]


@pytest.mark.parametrize(
    ("text", "message"), [("1\n2\n3\n", "two columns"), ("1,2\n", "three rows"), ("1,2\n2,nan\n3,1\n", "finite")]
)
def test_the_fit_says_what_it_needs(fit, tmp_path, text, message):
    (tmp_path / "bad.csv").write_text(text)
    assert message in fit(tmp_path / "bad.csv").error.message


@pytest.mark.parametrize(("heading", "names"), [("Celsius;note;Minutes", ()), ("y;note;t", ("t", "y"))])
def test_the_fit_finds_its_columns_by_name(fit, tmp_path, heading, names):
    rows = [f"{3 * math.exp(-1.5 * t) - 2};ok;{t}".replace(".", ",") for t in range(1, 9)]
    (tmp_path / "named.csv").write_text("\n".join([heading, *rows]))
    assert fitted(fit(tmp_path / "named.csv", *names)) == [3, 1.5, -2, 0]


def test_the_fit_asks_for_a_file(fit):
    assert "name one CSV file" in fit().error.message
