"""Every step of `ad` is a program of the IR, which passes the checker and prints."""

import pytest
from support import ROOT, typed

from nablam.driver import dump
from nablam.lang import core as c
from nablam.passes.pipeline import Options, check_step, stages

QUICK = ("custom_jvp_edges", "reused_pullback", "checkpoint_pure", "taylor_series", "shortcuts")
PATHS = [
    p for kind in ("derivatives", "rules", "pullbacks") for p in sorted((ROOT / "tests/programs" / kind).iterdir())
]


def steps_of(text, **options):
    return [step for step in stages(typed(text), Options(**options), steps=True) if "/" in step.name]


@pytest.mark.parametrize("ad", ["auto", pytest.param("tower", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "path", [pytest.param(p, id=p.stem, marks=[] if p.stem in QUICK else [pytest.mark.slow]) for p in PATHS]
)
def test_each_step_is_well_typed(path, ad):
    for step in steps_of(path.read_text(encoding="utf-8"), ad=ad):
        check_step(step)


def test_a_step_shows_its_markers_and_which_floats_are_active():
    text = "let f k x = let scale = sin k in let y = scale * x in y * y ;; print (grad (f (Sys.time ())) 1.0)"
    found = {step.name: step for step in steps_of(text)}
    copied = found["ad/vjp/copy"]
    assert not copied.runs and found["ad/erase"].runs
    assert all(marker in dump(copied) for marker in ("#start", "#track", "#run", "#defer", "#seed", "#adjoint"))
    active = {variable.name for variable in copied.program.active}
    assert "y" in active and "scale" in {v.name for v in c.variables(*copied.program.bodies)} - active
