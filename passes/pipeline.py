"""The passes, in order. Running, dumping, verifying and the tests all read this list."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from attrs import frozen

from nablam.lang.check import check, forms
from nablam.lang.core import Program, primitives_in
from nablam.lang.diagnostics import CompilerBug
from nablam.lang.listing import Stage
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.typed import Typed
from nablam.passes.ad import differentiate
from nablam.passes.anf import to_anf
from nablam.passes.defun import defunctionalize
from nablam.passes.derive import derive
from nablam.passes.lift import lift_lambdas
from nablam.passes.mono import monomorphise
from nablam.passes.simplify import simplify


@frozen
class Options:
    ad: str = "auto"


@frozen
class Pass:
    """`wanted` says whether the pass has anything to do. `absent` lists the forms that its result is without."""

    name: str
    run: Callable[[Any, Options], Stage]
    absent: tuple[str, ...] = ()
    wanted: Callable[[Any, Options], bool] = lambda program, options: True


def _has_derivative(program: Program, options: Options) -> bool:
    return not DERIVATIVES.isdisjoint(primitives_in(*program.bodies))


FIRST_ORDER = ("local function", "function value")

PIPELINE = [
    Pass("mono", lambda typed, _: monomorphise(typed)),
    Pass("derive", lambda tree, _: derive(tree)),  # Before anything renames a constructor that `show` prints.
    Pass("anf", lambda tree, _: to_anf(tree)),
    Pass("lift", lambda program, _: lift_lambdas(program), absent=("local function",)),
    Pass("defun", lambda program, _: defunctionalize(program), absent=FIRST_ORDER),
    Pass("simplify", lambda program, _: simplify(program), absent=FIRST_ORDER),  # Less for `ad` to copy.
    Pass("ad", lambda program, options: differentiate(program, options.ad), wanted=_has_derivative),
]

# `ad` leaves closures and perhaps outer derivative calls, so after it the pipeline goes back.
GOES_BACK = {"ad": "lift"}


class Step(NamedTuple):
    name: str
    program: Stage
    made_by: Pass | None = None


def stages(typed: Typed, options: Options) -> Iterator[Step]:
    """The program as written, and then after each pass. A pass's second run is called `lift.2`, and so on."""
    program: Stage = typed
    yield Step("parse", program)
    runs: Counter[str] = Counter()
    names = [each.name for each in PIPELINE]
    position = 0
    while position < len(PIPELINE):
        current = PIPELINE[position]
        position += 1
        if current.wanted(program, options):
            program = current.run(program, options)
            runs[current.name] += 1
            yield Step(
                current.name if runs[current.name] == 1 else f"{current.name}.{runs[current.name]}", program, current
            )
            position = names.index(GOES_BACK[current.name]) if current.name in GOES_BACK else position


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
