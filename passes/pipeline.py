"""The passes, in order. Running, dumping, verifying and the tests all read this list."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from attrs import evolve, frozen

from nablam.lang.check import check
from nablam.lang.core import Program, primitives_in
from nablam.lang.diagnostics import CompilerBug, Notice
from nablam.lang.forms import forms, has_exceptions
from nablam.lang.infer.typed import Typed
from nablam.lang.models import has_models
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import BARRIERS, CONTROL
from nablam.lang.show.listing import Stage
from nablam.passes.ad import Settings, differentiate
from nablam.passes.ad.activity import with_active_marked
from nablam.passes.ad.tapes import has_tapes
from nablam.passes.cps import convert_to_cps
from nablam.passes.defun import defunctionalize
from nablam.passes.exceptions import exceptions_to_data
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.counted import find_loops
from nablam.passes.loops.promote import promote_refs
from nablam.passes.lower.anf import to_anf
from nablam.passes.lower.derive import derive, is_derived
from nablam.passes.lower.mono import monomorphise
from nablam.passes.models import models_to_data
from nablam.passes.optimise.blas import settle_blas
from nablam.passes.optimise.fuse import fuse_loops
from nablam.passes.optimise.lanes import mark_lanes
from nablam.passes.pure.oneref import merge_refs
from nablam.passes.pure.store import pass_the_store
from nablam.passes.simplify import simplify


@frozen
class Options:
    """With `trap_nan`, generated arithmetic is not shared between places, so that each operation has its own.

    The functions that are called `trace`, or were made from one that is, are not inlined.
    """

    ad: str = "auto"
    pure: bool = False
    trap_nan: bool = False
    trace: str = ""
    fast_math: bool = False
    native: bool = True  # False where only the interpreter will run the program.


@frozen
class Pass:
    """One rewrite. `wanted` says whether it has anything to do.

    `needs` lists the forms that its input must be without, and `absent` those that its result is without. A pass
    takes the core IR unless `takes` says otherwise. One that goes in steps may give the program after each of them,
    with a name and what it does. The last is its result. `about` says what it does. A plugin's pass may ask for a
    place `before` or `after` another.
    """

    name: str
    run: Callable[[Any, Options], Stage | Iterator[tuple[str, str, Program]]]
    needs: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    wanted: Callable[[Any, Options], bool] = lambda program, options: True
    takes: type = Program
    about: str = ""
    before: str = ""
    after: str = ""
    optional: bool = False  # If it gives back the very program that it got, it has no stage.


def _uses(primitives: frozenset[str]) -> Callable[[Program, Options], bool]:
    return lambda program, _: not primitives.isdisjoint(primitives_in(*program.bodies))


def _pure(_: Program, options: Options) -> bool:
    return options.pure


DIRECT = ("model", "exception", "shift")
LIFTED = (*DIRECT, "local function")
FIRST_ORDER = (*LIFTED, "function value")
FINAL = (*FIRST_ORDER, "derivative")
ONE_REF = (*FINAL, "cell besides the store")

PIPELINE = [
    Pass(
        "mono",
        lambda typed, _: monomorphise(typed),
        takes=Typed,
        about="Copies each definition for each type that it is used at.",
    ),
    # Before anything renames a constructor that `show` prints.
    Pass(
        "derive",
        lambda tree, _: derive(tree),
        takes=s.Tree,
        about="Writes printing, comparison and `flatten` as ordinary code for each type.",
    ),
    Pass(
        "anf",
        lambda tree, _: to_anf(tree),
        needs=("type-directed primitive",),
        takes=s.Tree,
        about="Names every intermediate value, in the order of evaluation.",
    ),
    # First, so that what a closure captures is what its source says.
    Pass(
        "models",
        lambda program, _: models_to_data(program),
        absent=("model",),
        wanted=lambda program, _: has_models(program),
        about="Turns the closures in the input of a derivative or of `flatten` into data.",
    ),
    # Before `cps`, so that a handler is ordinary code, and so part of any continuation around it.
    Pass(
        "exceptions",
        lambda program, _: exceptions_to_data(program),
        needs=("model",),
        absent=("exception",),
        wanted=lambda program, _: has_exceptions(program),
        about="Turns exceptions into data, between a `raise` and a handler that can catch it.",
    ),
    # Before `defun`, which then turns the continuations into data.
    Pass(
        "cps",
        lambda program, _: convert_to_cps(program),
        needs=("model", "exception"),
        absent=DIRECT,
        wanted=_uses(CONTROL),
        about="Gives each function that can meet a `shift` its continuation.",
    ),
    Pass(
        "lift",
        lambda program, _: lift_lambdas(program, closures=True),
        needs=("model", "exception"),
        absent=("local function",),
        about="Moves every function to the top level, with its captures as parameters.",
    ),
    Pass(
        "defun",
        lambda program, _: defunctionalize(program),
        needs=LIFTED,
        absent=FIRST_ORDER,
        about="Turns closures into data, and unknown calls into a match on it.",
    ),
    Pass(
        "blas",
        lambda program, options: settle_blas(program, options.fast_math),
        needs=FIRST_ORDER,
        absent=FIRST_ORDER,
        optional=True,
        about="Hands large products and factorisations to a BLAS with `--fast-math`, and else to loops.",
    ),
    # Before `ad`, which then has less to copy.
    Pass(
        "simplify",
        lambda program, options: simplify(program, options.trace, options.trap_nan),
        needs=FIRST_ORDER,
        absent=FIRST_ORDER,
        about="Inlines, folds constants, and drops what is dead.",
    ),
    Pass(
        "promote",
        lambda program, _: promote_refs(program),
        needs=FIRST_ORDER,
        absent=FIRST_ORDER,
        optional=True,
        about="Turns the refs that never leave their function into variables.",
    ),
    # After `promote`, since a `while` loop without its refs may count. Before `ad`, which reverses a loop as a loop.
    Pass(
        "loops",
        lambda program, options: find_loops(program, options.trace),
        needs=FIRST_ORDER,
        absent=FIRST_ORDER,
        optional=True,
        about="Turns recursion that counts into `for` loops that carry values.",
    ),
    Pass(
        "ad",
        lambda program, options: differentiate(program, Settings(options.ad, options.trap_nan, options.trace)),
        needs=FIRST_ORDER,
        absent=("marker",),
        wanted=lambda program, options: _uses(BARRIERS)(program, options) or has_tapes(program),
        about="Replaces the innermost derivative calls by ordinary code.",
    ),
    # After `ad`, whose loops they are mostly for. With `trap_nan`, each operation must keep its turn, and with `pure`
    # an array that `fuse` came to write would have to go into the store.
    Pass(
        "fuse",
        lambda program, options: fuse_loops(program, options.trace),
        needs=FINAL,
        absent=FINAL,
        wanted=lambda _, options: not (options.trap_nan or options.pure),
        optional=True,
        about="Makes one loop of a loop that fills an array and one that reads it.",
    ),
    Pass(
        "lanes",
        lambda program, options: mark_lanes(program, options.fast_math),
        needs=FINAL,
        absent=FINAL,
        wanted=lambda _, options: options.native and not (options.trap_nan or options.pure),
        optional=True,
        about="Marks the loops whose turns native code may run side by side.",
    ),
    # After `ad`, whose own cells must go too.
    Pass(
        "oneref",
        lambda program, _: merge_refs(program),
        needs=FINAL,
        absent=ONE_REF,
        wanted=_pure,
        about="Moves every ref and written array into one store.",
    ),
    Pass(
        "store",
        lambda program, _: pass_the_store(program),
        needs=ONE_REF,
        absent=(*ONE_REF, "ref"),
        wanted=_pure,
        about="Passes the store in and out of functions, so that no ref is left.",
    ),
]

# `ad` leaves closures, and perhaps shifts and outer derivative calls, so after it the pipeline goes back.
GOES_BACK = {"ad": "cps"}

REMOVED_BY = {
    "type-directed primitive": "derive",
    "model": "models",
    "exception": "exceptions",
    "shift": "cps",
    "local function": "lift",
    "function value": "defun",
    "derivative": "ad",
    "cell besides the store": "oneref",
    "ref": "store",
}


class Step(NamedTuple):
    name: str
    program: Stage
    made_by: Pass | None = None

    @property
    def warnings(self) -> Sequence[Notice]:
        return self.program.warnings if isinstance(self.program, Program) else ()

    @property
    def runs(self) -> bool:
        """A step of `ad` that still has markers can be checked and read, but not run."""
        return not (isinstance(self.program, Program) and "marker" in forms(self.program))


def stages(
    program: Stage,
    options: Options,
    passes: Sequence[Pass] | None = None,
    steps: bool = False,
    pipeline: Sequence[Pass] = PIPELINE,
) -> Iterator[Step]:
    """The program as written, and then after each pass. A pass's second run is called `lift.2`, and so on.

    Each of `passes` runs once, in order, wanted or not. Without them, the pipeline runs. With `steps`, those of a
    pass come before its stage, with names such as `ad/vjp/expand`.
    """
    yield Step("parse", program)
    runs: Counter[str] = Counter()
    order, position, turning = pipeline if passes is None else passes, 0, ""
    while position < len(order):
        if turning and order[position].after != turning:  # A plugin's pass next to either end is in the round.
            position = next(at for at, each in enumerate(order) if GOES_BACK[turning] in (each.name, each.before))
            turning = ""
        current = order[position]
        position += 1
        if passes is not None or current.wanted(program, options):
            result = current.run(program, options)
            if current.optional and result is program and passes is None:
                continue
            runs[current.name] += 1
            name = current.name if runs[current.name] == 1 else f"{current.name}.{runs[current.name]}"
            if isinstance(result, Iterator):
                for step, about, program in result:
                    if steps:
                        yield Step(
                            f"{name}/{step}", with_active_marked(program), evolve(current, absent=(), about=about)
                        )
            else:
                program = result
            yield Step(name, program, current)
            if passes is None and current.name in GOES_BACK:
                turning = current.name


def forms_of(program: Stage) -> set[str]:
    if isinstance(program, Program):
        return forms(program)
    return set() if isinstance(program, s.Tree) and is_derived(program) else {"type-directed primitive"}


def missing_pass(next_pass: Pass, program: Stage) -> str | None:
    """The first pass that must run before `next_pass` can take `program`."""
    if isinstance(program, Typed):
        return None if next_pass.takes is Typed else "mono"
    present = forms_of(program)
    if isinstance(program, s.Tree) and next_pass.takes is Program:
        return "derive" if present else "anf"
    return next((REMOVED_BY[form] for form in next_pass.needs if form in present), None)


def check_step(step: Step) -> None:
    """Raise `CompilerBug`, with the name of the stage, if its program is ill typed or breaks the pass's contract."""
    if isinstance(step.program, Program) and step.made_by:
        try:
            check(step.program)
        except CompilerBug as bug:
            raise CompilerBug(f"after `{step.name}`: {bug}") from None
        for form in sorted(forms(step.program).intersection(step.made_by.absent)):
            raise CompilerBug(f"after `{step.name}`: a {form} is left")


def executable(program: Stage) -> Program:
    """Any stage as core IR, for the interpreter: the first ones run by way of `anf`."""
    if isinstance(program, Typed):
        program = monomorphise(program)
    return program if isinstance(program, Program) else to_anf(derive(program))
