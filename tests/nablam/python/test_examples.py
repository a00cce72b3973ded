"""The manual, examples/python and the tool for GradBench."""

import doctest
import json
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support import ROOT

import nablam


@pytest.mark.parametrize("page", ["python", "subset", "numpy"])
def test_the_manual(page):
    results = doctest.testfile(str(ROOT / f"docs/{page}.md"), module_relative=False, encoding="utf-8")
    assert results.attempted and not results.failed


def printed_by(name, capsys, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(ROOT / "examples/python" / name), run_name="__main__")
    return capsys.readouterr().out


def test_scipy_recovers_the_curve(capsys, monkeypatch):
    assert printed_by("minimise.py", capsys, monkeypatch) == "amplitude 2.000, damping 0.400, frequency 3.000\n"


@pytest.mark.slow
def test_the_network_reads_unseen_digits(c_compiler, capsys, monkeypatch, tmp_path):
    printed = printed_by("digits.py", capsys, monkeypatch, "--plot", tmp_path / "loss.png")
    assert "training" in printed and float(re.search(r"([\d.]+)% of 450 unseen", printed)[1]) > 95
    assert (tmp_path / "loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_fine_tuning_mends_the_imported_model(c_compiler, capsys, monkeypatch):
    before, after = map(
        float, re.findall(r"(?:before|after): ([\d.]+)%", printed_by("fine_tune.py", capsys, monkeypatch))
    )
    assert before < 70 and after > 90


@pytest.mark.slow
def test_the_ball_is_fitted(c_compiler, capsys, monkeypatch, tmp_path):
    printed = printed_by("bounce.py", capsys, monkeypatch, "--plot", tmp_path / "bounce.png")
    assert printed == "height 2.00 m, drag 0.15 per m, restitution 0.80\n"
    assert (tmp_path / "bounce.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_moment_of_an_event_has_its_derivative():
    """With no drag, the ball lands at T = sqrt(2 h / g), and s later its height is e g T s - g s² / 2."""
    heights = runpy.run_path(str(ROOT / "examples/python/bounce.py"))["heights"]
    g, e, landing = 9.81, 0.8, (4 / 9.81) ** 0.5
    s = 1 - landing
    _, slopes = nablam.vjp(heights)(np.array([2.0, 0.0, e]), np.ones(1), np.ones(1))
    assert slopes[[0, 2]] == pytest.approx([(e * (s - landing) + s) / landing, g * landing * s], rel=1e-6)


@pytest.mark.slow
def test_a_stiff_solver_takes_the_jacobian_by_the_state():
    def flow(t, y):
        return np.array([-1000 * (y[0] - np.cos(t)), y[0] - y[1]])

    ours, exact = [
        solve_ivp(flow, (0, 10), [0.0, 1.0], "Radau", jac=jac)
        for jac in (nablam.jacobian(flow, argnums=1), lambda t, y: [[-1000, 0], [1, -1]])
    ]
    assert ours.nfev == exact.nfev and ours.y == pytest.approx(exact.y)


def test_the_tool_speaks_the_protocol():
    def evaluate(module, function, given):
        return {"kind": "evaluate", "module": module, "function": function, "input": given}

    messages = [
        {"kind": "start", "eval": "det"},
        *[{"kind": "define", "module": module} for module in ("hello", "det", "../closure")],
        evaluate("hello", "double", 1.5),
        evaluate("det", "gradient", {"A": [1, 2, 3, 4.5], "ell": 2, "min_runs": 3, "min_seconds": 0}),
        evaluate("det", "primal", {"A": [1.0], "ell": 2}),
        {"kind": "analysis", "of": 4, "valid": True},
        evaluate("hello", "square", 1e200),
    ]
    lines = "".join(json.dumps({"id": index} | message) + "\n" for index, message in enumerate(messages))
    command = [sys.executable, ROOT / "examples/gradbench/tool.py", "--backend", "interp"]
    answers = [json.loads(line) for line in subprocess.check_output(command, input=lines, text=True).splitlines()]
    assert [answer["id"] for answer in answers] == list(range(9))
    assert [answer.get("success") for answer in answers] == [None, True, True, False, True, True, False, None, False]
    assert (answers[0]["tool"], answers[4]["output"], answers[5]["output"]) == ("nablam", 3, [4.5, -3, -2, 1])
    assert len(answers[5]["timings"]) == 3 and "out of bounds" in answers[6]["error"]
