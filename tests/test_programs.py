"""Every program whose comments give its output.

All but the longest run by default and by the reference semantics. Every other way to run one gets the programs that
are most likely to break it. The rest run with --slow.
"""

import re

import pytest
from support import ROOT, holds, run, steps, typed

from nablam.cli.verify import outcome
from nablam.driver import dump
from nablam.lang.forms import forms
from nablam.runtime.machine import MAX_DEPTH

PATHS = sorted(p for folder in ("tests/programs", "examples") for p in (ROOT / folder).rglob("*.nab"))
TEXTS = {f"{p.parent.name}/{p.stem}": p.read_text(encoding="utf-8") for p in PATHS}
TEXTS = {name: text for name, text in TEXTS.items() if re.search(r"\(\* (=>|error:)", text)}


def marked(pattern):
    return {name for name, text in TEXTS.items() if re.search(pattern, text)}


def named(*starts):
    """Folders, or the beginnings of names. A program that is renamed must not drop out of a share unnoticed."""
    found = [{name for name in TEXTS if name.startswith(start)} for start in starts]
    assert all(found), starts
    return set().union(*found)


def share(names, quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in sorted(names)]
    )


SLOW, NEEDS_TOWER = marked(r"\(\* slow \*\)"), marked(r"\(\* needs tower \*\)")
NEEDS_A_TAPE = marked(r"\(\* needs a tape \*\)")
LONG = SLOW | named("scale/")
COMPILING = TEXTS.keys() - marked(r"error: (syntax|type)")
DIFFERENTIATING = COMPILING & marked(r"grad|diff|vjp|jvp|jacobian|hessian|derivatives|pullback")
STATIC = DIFFERENTIATING - NEEDS_TOWER

# What is hard for any reverse mode: cells, escapes, nesting, continuations and rules.
HARD = named(
    *["derivatives/captured_buffer", "derivatives/overwritten_cells", "derivatives/stale_values_reverse"],
    *["derivatives/perturbation_confusion", "derivatives/zero_wins", "control/shift_under_grad"],
    *["rules/checkpoint_effects", "rules/custom_edges", "errors/", "pullbacks/kept", "pullbacks/escaped"],
)


@share(TEXTS, quick=TEXTS.keys() - SLOW)
def test_by_default(name):
    holds(TEXTS[name], run(TEXTS[name]))


@share(COMPILING, quick=COMPILING - LONG | named("scale/large_capture"))
def test_by_the_reference_semantics(name):
    holds(TEXTS[name], run(TEXTS[name], until="mono"))


# This differs from the default only where that would take `tower`, as it may for a custom rule.
@share(STATIC, quick=named("rules/custom_edges", "rules/custom_second", "rules/custom_forward", "errors/"))
def test_by_pullback(name):
    holds(TEXTS[name], run(TEXTS[name], ad="pullback"))


@share(STATIC, quick=HARD | named("derivatives/", "rules/checkpoint", "gradbench/det", "gradbench/llsq"))
def test_by_ref(name):
    holds(TEXTS[name], run(TEXTS[name], ad="ref"))


@share(
    STATIC - LONG - NEEDS_A_TAPE,
    quick=HARD | named("derivatives/loop", "derivatives/three_levels", "applications/shift_reset"),
)
def test_by_cps(name):
    holds(TEXTS[name], run(TEXTS[name], ad="cps"))


@share(
    DIFFERENTIATING - SLOW,
    quick=HARD - named("errors/custom", "pullbacks/kept") | named("derivatives/stale", "rules/taylor_nested"),
)
def test_by_tower(name):
    holds(TEXTS[name], run(TEXTS[name], ad="tower"))


@share(COMPILING - LONG, quick=HARD | named("language/", "closures/", "control/", "derivatives/second_order"))
def test_without_refs(name):
    holds(TEXTS[name], run(TEXTS[name], pure=True))


@share(
    COMPILING - LONG - marked("error: derivative"),
    quick=named(
        *["language/patterns", "language/precedence", "language/printing", "language/shadowing", "language/syntax"],
        *["language/unicode", "closures/knot", "closures/name_capture", "closures/unreached"],
        *["control/generators", "control/shift_under_grad", "derivatives/captured_buffer"],
        *["derivatives/perturbation", "rules/custom_rule_replaces", "errors/failed_match", "errors/index_under_grad"],
        *["gradbench/llsq", "examples/closure"],
    )
    - named("examples/closure_network", "language/shadowing_library"),
)
def test_every_dump_is_the_same_program(name):
    found = steps(TEXTS[name])
    for step in found:
        holds(TEXTS[name], outcome(typed(dump(step)), [], MAX_DEPTH), located=False)
    assert not forms(found[-1].program) & {"local function", "function value", "derivative"}
