"""Every program whose comments give its output, under every strategy and at every stage."""

import re

import pytest
from support import ROOT, holds, run, steps, typed

from nablam.driver import dump
from nablam.lang.check import forms
from nablam.runtime.machine import MAX_DEPTH
from nablam.verify import outcome

PATHS = sorted(p for folder in ("tests/programs", "examples") for p in (ROOT / folder).rglob("*.nab"))
TEXTS = {f"{p.parent.name}/{p.stem}": p.read_text(encoding="utf-8") for p in PATHS}
TEXTS = {name: text for name, text in TEXTS.items() if re.search(r"\(\* (=>|error:)", text)}
LONG = [name for name, text in TEXTS.items() if name.startswith("scale/") or "(* slow *)" in text]
QUICK = [name for name in TEXTS if name not in LONG]
COMPILING = [name for name in QUICK if not re.search(r"error: (syntax|type|derivative)", TEXTS[name])]
DIFFERENTIATING = [name for name in COMPILING if re.search(r"grad|diff|vjp|jvp|jacobian|derivatives", TEXTS[name])]


def slow(names):
    return [pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize(
    "name", [n for n in TEXTS if "(* slow *)" not in TEXTS[n]] + slow(n for n in LONG if "(* slow *)" in TEXTS[n])
)
def test_by_default(name):
    # Naming the strategy shows that the program is transformed statically.
    holds(TEXTS[name], run(TEXTS[name], ad="auto" if "(* needs tower *)" in TEXTS[name] else "ref"))


@pytest.mark.parametrize("name", COMPILING + slow(n for n in LONG if n.startswith("scale/")))
def test_by_the_reference_semantics(name):
    holds(TEXTS[name], run(TEXTS[name], until="mono"))


@pytest.mark.parametrize("name", DIFFERENTIATING + slow(n for n in LONG if n.startswith("scale/")))
def test_by_tower(name):
    holds(TEXTS[name], run(TEXTS[name], ad="tower"))


@pytest.mark.parametrize("name", [name for name in DIFFERENTIATING if "(* needs tower *)" not in TEXTS[name]])
def test_by_cps(name):
    holds(TEXTS[name], run(TEXTS[name], ad="cps"))


@pytest.mark.parametrize("name", COMPILING)
def test_without_refs(name):
    holds(TEXTS[name], run(TEXTS[name], pure=True))


@pytest.mark.parametrize("name", COMPILING)
def test_every_dump_is_the_same_program(name):
    found = steps(TEXTS[name])
    for step in found:
        holds(TEXTS[name], outcome(typed(dump(step)), [], MAX_DEPTH), located=False)
    assert not forms(found[-1].program) & {"local function", "function value", "derivative"}
