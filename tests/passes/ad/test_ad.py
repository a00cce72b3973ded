import math
import re

import pytest
from support import ROOT, failure, output, stage, steps, typed

from nablam.lang import core as c
from nablam.lang.diagnostics import Error
from nablam.lang.types import FLOAT
from nablam.passes.pipeline import Options, stages

STATIC = ["pullback", "ref", "cps"]
NESTED = "let d f = diff f let () = print (d (grad (d sin)) 1.0)"
SELF_REACHING = "let rec nth n f =\n  if n = 0 then f else diff (nth (n - 1) f)\nlet () = print (nth 3 sin 0.0)"


def derivative_calls(program):
    return sum(binding.operator in (c.Prim("jvp"), c.Prim("vjp")) for binding in c.walk(*program.bodies))


def uses_tower(text):
    """`Real` is the plain float of `tower.nab`."""
    rounds = [step.program for step in stages(typed(text), Options()) if step.name.startswith("ad")]
    return any(each.name == "Real" for p in rounds for variant in p.variants.values() for each in variant.constructors)


def test_a_program_without_a_derivative_is_untouched():
    assert "ad" not in [step.name for step in steps("let () = print (sin 1.0)")]


@pytest.mark.parametrize("ad", STATIC)
def test_each_round_removes_one_level_of_nesting(ad):
    rounds = [step.program for step in steps(NESTED, ad=ad) if step.name.startswith("ad")]
    assert [derivative_calls(program) for program in rounds] == [2, 1, 0]
    assert float(output(NESTED, ad=ad)) == pytest.approx(-math.cos(1))


@pytest.mark.parametrize("ad", STATIC)
def test_code_that_does_not_depend_on_the_input_is_left_alone(ad):
    text = """let rec harmonic n = if n < 1.0 then 0.0 else 1.0 / n + harmonic (n - 1.0)
              let () = print (grad (fun x -> x * harmonic 2.0) 5.0)"""
    copies = [(f.parameters, f.result) for f in stage(text, ad=ad).functions if f.origin == "harmonic"]
    assert set(copies) == {((FLOAT,), FLOAT)}
    assert output(text, ad=ad) == "1.5"


def test_forward_mode_needs_no_ref():
    text = "let rec power x n = if n = 0 then 1.0 else x * power x (n - 1) let () = print (diff (fun x -> power x 3) 2)"
    assert "ref" not in c.primitives_in(*stage(text).bodies)
    assert output(text) == "12.0"


@pytest.mark.parametrize(("ad", "shifts"), [("cps", True), ("ref", False), ("pullback", False)])
def test_only_the_strategy_cps_adds_shifts(ad, shifts):
    program = stage("let () = print (grad (fun x -> x * sin x) 2.0)", "ad", ad=ad)
    assert ("shift" in c.primitives_in(*program.bodies)) == shifts


def test_a_call_that_reaches_itself_falls_back_to_tower():
    assert uses_tower(SELF_REACHING)
    assert output(SELF_REACHING) == "-1.0"


@pytest.mark.parametrize("ad", STATIC)
def test_a_named_strategy_never_falls_back(ad):
    error = failure(SELF_REACHING, ad=ad)
    assert (error.kind, error.span.line) == ("derivative", 2)
    assert "--ad tower" in str(error)


def nested(function, depth):
    return f"let f x = {function}\n" + "let f x = diff f x\n" * depth + "let () = print (f 0.0)"


def test_derivatives_nested_too_deep_are_refused_before_the_code_is_large():
    sizes = []
    with pytest.raises(Error, match=r"test\.nab:31:.* nested too deep"):
        for step in stages(typed(nested("exp (sin x) / (1.0 + x * x)", 30)), Options()):
            sizes += [c.size(*step.program.bodies)] if isinstance(step.program, c.Program) else []
    assert max(sizes) < 10_000


def test_deep_derivatives_that_fold_away_are_not_refused():
    assert output(nested("x * x", 20)) == "0.0"


def differentiating_programs():
    for path in sorted(path for folder in ("tests/programs", "examples") for path in (ROOT / folder).rglob("*.nab")):
        text = path.read_text(encoding="utf-8")
        if "(* => " in text and "(* error: " not in text and re.search(r"grad|diff|[jv][jv]p|jacobian|hessian", text):
            always = path.stem in ("saddle", "particle") or "(* needs tower *)" in text
            yield pytest.param(text, id=path.stem, marks=[] if always else [pytest.mark.slow])


@pytest.mark.parametrize("text", list(differentiating_programs()))
def test_only_a_program_marked_so_needs_tower(text):
    assert uses_tower(text) == ("(* needs tower *)" in text)
