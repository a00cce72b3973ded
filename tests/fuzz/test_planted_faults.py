"""Proof that the checks can fail: a fault in each pass, which they must find and blame on that pass."""

from random import Random

import pytest
from attrs import evolve
from support import holds, run

from nablam.lang import core as c
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import FLOAT
from nablam.passes import ad, cps, defun, models
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback import calls, layout, narrow, places
from nablam.passes.ad.pullback.residuals import Role
from nablam.passes.exceptions import handlers
from nablam.passes.loops import counted, promote
from nablam.passes.lower import anf, captures
from nablam.passes.optimise import blas, fuse, lanes
from nablam.passes.pure import oneref
from nablam.passes.simplify import inline
from tests.fuzz.__main__ import fault_of, keep
from tests.fuzz.checks import Calculus, InOCaml, Stages
from tests.fuzz.ocaml import OCAML
from tests.fuzz.programs import generate


def share_reads_of_refs(patch):
    is_pure = inline.is_pure
    patch.setattr(inline, "is_pure", lambda operator: is_pure(operator) or operator == c.Prim("!"))


def resume_twice(patch):
    reset = cps._Converter.reset
    patch.setattr(cps._Converter, "reset", lambda *arguments: [reset(*arguments) for _ in range(2)][-1])


def swap_the_sides_of_a_difference(patch):
    """The reference is made by the same pass, so only OCaml can tell."""
    operation = anf.Converter.operation

    def backwards(self, term):
        if isinstance(term, s.Apply) and getattr(term.function, "name", "") == "-" and len(term.arguments) == 2:
            term = evolve(term, arguments=term.arguments[::-1]) if term.type == FLOAT else term
        return operation(self, term)

    patch.setattr(anf.Converter, "operation", backwards)


def pass_one_capture_for_all(patch):
    applied = captures._Closer.applied

    def alike(self, code, variables, original):
        return applied(self, code, [next(v for v in variables if v.type == each.type) for each in variables], original)

    patch.setattr(captures._Closer, "applied", alike)


def swap_the_fields_of_a_model(patch):
    construct = models._Converter.construct

    def swapping(self, type_, tag, *fields):
        return construct(self, type_, tag, *(fields[::-1] if len({each.type for each in fields}) == 1 else fields))

    patch.setattr(models._Converter, "construct", swapping)


def overlook_a_case_of_a_handler(patch):
    caught_by = handlers._caught_by
    patch.setattr(handlers, "_caught_by", lambda handler: (mask := caught_by(handler)) & (mask - 1))


def forget_the_writes_to_a_promoted_ref(patch):
    carry = promote._Promoter.carry

    def forgetting(self, binding, cells):
        before = {cell: self.values[cell] for cell in cells}
        result = carry(self, binding, cells)
        self.values |= before
        return result

    patch.setattr(promote._Promoter, "carry", forgetting)


def count_one_turn_too_many(patch):
    patch.setattr(counted._Writer, "last", lambda self, first, bound, stop: bound)


def fuse_loops_that_clash(patch):
    patch.setattr(fuse._Fuser, "keeps_order", lambda *_: True)


def run_dependent_turns_side_by_side(patch):
    def mark(self, loop):
        return "loose" if len(loop.blocks[0].parameters) == 1 and not self.facts.of(loop).world else ""

    patch.setattr(lanes._Marker, "mark", mark)


def search_for_the_other_extremum(patch):
    patch.setattr(narrow, "_BEATS", dict(zip(narrow._BEATS, "><", strict=True)))


def take_a_difference_for_a_sum(patch):
    adjoint_by = calls.Calls.adjoint_by

    def unsigned(self, way):
        return adjoint_by(self, way._replace(steps=[step for step in way.steps if step[0].operator != c.Prim("-.")]))

    patch.setattr(calls.Calls, "adjoint_by", unsigned)


def take_every_variant_for_linear(patch):
    patch.setattr(layout, "is_linear", lambda *_: True)


def swap_the_factors_for_the_blas(patch):
    arguments = blas._Settler.arguments

    def swapped(self, binding):
        found = arguments(self, binding)
        return [found[0], *found[:0:-1]] if binding.operator == c.Prim("_by_blas") else found

    patch.setattr(blas._Settler, "arguments", swapped)


def swap_captures(patch):
    make = defun._Defunctionalizer.make

    def swapping(self, shape, function, captures, name=""):
        alike = len({capture.type for capture in captures}) == 1
        return make(self, shape, function, captures[::-1] if alike else captures, name)

    patch.setattr(defun._Defunctionalizer, "make", swapping)


def let_tangents_outlive_their_call(patch):
    patch.setattr(Activity, "escaping", lambda self: {})


def recompute_every_checkpoint(patch):
    found = ad.recomputations
    patch.setattr(ad, "recomputations", lambda *arguments: dict.fromkeys(found(*arguments), ad.Recomputation("")))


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
    (swap_the_sides_of_a_difference, InOCaml(), " - ", "OCaml"),
    (pass_one_capture_for_all, InOCaml(as_in_the_repl=True), "fun", "OCaml"),
    (swap_the_fields_of_a_model, Stages("ref"), "flatten m", "models"),
    (overlook_a_case_of_a_handler, Stages("ref"), "try", "exceptions"),
    (forget_the_writes_to_a_promoted_ref, Stages("ref"), ":=", "promote"),
    (count_one_turn_too_many, Stages("ref"), "let rec go", "loops"),
    (fuse_loops_that_clash, Stages("pullback"), "for i = 0 to n", "fuse"),
    (
        run_dependent_turns_side_by_side,
        Stages("pullback", backend="c", fast_math=True, eager_lanes=True),
        "(i - 1) +",
        "c",
    ),
    (search_for_the_other_extremum, Stages("pullback"), "do min s", "ad"),
    (take_a_difference_for_a_sum, Stages("pullback"), "- 0.5 * go", "ad"),
    (take_every_variant_for_linear, Stages("pullback"), "(Node", "ad"),
    (
        swap_the_factors_for_the_blas,
        Stages("pullback", fast_math=True, lowered=("lang.primitives.blas.LEAST_WORK",)),
        "matmul m [|",
        "blas",
    ),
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
    if (plain := isinstance(check, InOCaml)) and not OCAML:
        pytest.skip("ocaml is not installed")
    programs = (generate(Random(seed), plain, kernel=seed % 2 == 1) for seed in range(4000))
    candidates = (program for program in programs if word in program.show())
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
