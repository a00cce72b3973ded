"""A seeded share of the random programs, and proof that the checks can fail."""

from random import Random

import pytest
from attrs import evolve
from hypothesis import HealthCheck, Phase, given, note, reject, settings
from support import holds, run

from nablam.lang import core as c
from nablam.lang.primitives import PRIMITIVES
from nablam.passes import ad, cps, defun
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback import places
from nablam.passes.ad.pullback.residuals import Role
from nablam.passes.pure import oneref
from nablam.passes.simplify import inline
from tests.fuzz.__main__ import fault_of, keep
from tests.fuzz.checks import Calculus, Stages, Unfit, draw
from tests.fuzz.programs import generate, programs


@pytest.mark.parametrize("seed", range(12))
def test_a_seeded_program(seed):
    program, checks = draw(seed, native=False)
    for check in checks:
        try:
            check(program)
        except Unfit as why:
            pytest.skip(str(why))


# Shrinking takes minutes here. The runner does it in seconds.
@settings(max_examples=8, derandomize=True, deadline=None, phases=[Phase.generate], suppress_health_check=HealthCheck)
@given(programs())
def test_the_odd_programs_that_hypothesis_finds(program):
    note(program.show())
    try:
        Stages("auto")(program)
    except Unfit:
        reject()


def share_reads_of_refs(patch):
    is_pure = inline.is_pure
    patch.setattr(inline, "is_pure", lambda operator: is_pure(operator) or operator == c.Prim("!"))


def resume_twice(patch):
    def resumption(self, shape, k):
        return self.adapt(shape, 1, lambda arguments: [self.apply(k, *arguments) for _ in range(2)][-1])

    patch.setattr(cps._Converter, "resumption", resumption)


def swap_captures(patch):
    make = defun._Defunctionalizer.make

    def swapping(self, shape, function, captures, name=""):
        alike = len({capture.type for capture in captures}) == 1
        return make(self, shape, function, captures[::-1] if alike else captures, name)

    patch.setattr(defun._Defunctionalizer, "make", swapping)


def let_tangents_outlive_their_call(patch):
    patch.setattr(Activity, "escaping", lambda self: {})


def recompute_every_checkpoint(patch):
    obstacles = ad.obstacles
    patch.setattr(ad, "obstacles", lambda *arguments: dict.fromkeys(obstacles(*arguments), ""))


def read_overwritten_cells_again(patch):
    patch.setattr(places, "stable", lambda writer, _, result: writer.residuals.having(Role.STABLE, result))


def ignore_the_index(patch):
    address = oneref._Merger.address
    patch.setattr(oneref._Merger, "address", lambda self, array, _: address(self, array, c.Const(0)))


def misstate_a_slope(patch):
    """The reference reads the same table, so only finite differences can tell."""
    patch.setitem(PRIMITIVES, "tanh", evolve(PRIMITIVES["tanh"], partials=("1.0 - y",)))


# The fault, the check that is to find it, a word of the programs worth trying, and the place that it must blame.
PLANTED = [
    (resume_twice, Stages("ref"), "shift", "cps"),
    (swap_captures, Stages("ref"), "", "defun"),
    (share_reads_of_refs, Stages("ref"), ":=", "simplify"),
    (let_tangents_outlive_their_call, Stages("ref"), "do print (jvp", "ad"),
    (recompute_every_checkpoint, Stages("ref"), "checkpoint", "ad"),
    (read_overwritten_cells_again, Stages("pullback"), "<-", "ad"),
    (ignore_the_index, Stages("ref", pure=True), "<-", "oneref"),
    (misstate_a_slope, Calculus(), "tanh", "finite differences"),
]


@pytest.mark.slow
@pytest.mark.parametrize(("plant", "check", "word", "blamed"), PLANTED, ids=[row[0].__name__ for row in PLANTED])
def test_a_planted_fault_is_caught(plant, check, word, blamed):
    candidates = (program for seed in range(2000) if word in (program := generate(Random(seed))).show())
    with pytest.MonkeyPatch.context() as patch:
        plant(patch)
        tried, program, fault = next((n, p, f) for n, p in enumerate(candidates, 1) if (f := fault_of(check, p)))
    print(f"caught by program {tried}")
    assert fault.kind.startswith(blamed)
    assert fault_of(check, program) is None


@pytest.mark.slow
def test_a_failure_is_kept_small_with_its_right_output(tmp_path):
    check, path = Stages("ref"), tmp_path / "kept.nab"
    candidates = (program for seed in range(2000) if "shift" in (program := generate(Random(seed))).show())
    with pytest.MonkeyPatch.context() as patch:
        resume_twice(patch)
        program, fault = next((p, f) for p in candidates if (f := fault_of(check, p)))
        keep(path, check, program, fault, shrinks=True)
        text = path.read_text(encoding="utf-8")
        with pytest.raises(AssertionError):
            holds(text, run(text, ad="ref"))
    holds(text, run(text, ad="ref"))
    assert text.count("let ") < program.show().count("let ")
