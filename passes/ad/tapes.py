"""The tapes of `pullback`. Until its call is removed a tape has a type of its own, and then it is a function.

let (y, tape) = _forward f x in _backward tape dy    becomes    let (y, back) = _forward f x in back dy
"""

from collections.abc import Collection

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Program
from nablam.lang.types import Type, arrow, holding
from nablam.passes.analysis.flow import Flow, Shape
from nablam.passes.analysis.retype import Reshaper, Retyper


def sources(program: Program) -> dict[Binding, list[Binding]]:
    """For each `_forward` and `_backward`, the calls of `_forward` whose tapes can meet its own."""
    halves = c.applications(["_forward", "_backward"], *program.bodies)
    if not halves:
        return {}
    flow, makers = Flow(program), dict[Shape, list[Binding]]()
    for call in c.applications(["_forward"], *program.bodies):
        makers.setdefault(_tape(flow, call), []).append(call)
    return {half: makers.get(_tape(flow, half), []) for half in halves}


def has_tapes(program: Program) -> bool:
    has_tape = holding(program.variants, "_tape")
    return any(map(has_tape, {variable.type for variable in c.variables(*program.bodies)}))


def open_tapes(program: Program) -> Program:
    """Make functions of the tapes of the chosen calls, and of those that no call makes."""
    if not has_tapes(program):
        return program
    flow, calls = Flow(program), c.applications(["_forward"], *program.bodies)
    waiting = {_tape(flow, call) for call in calls if not isinstance(call.operator, c.Chosen)}
    return _Opener(flow, waiting).program(program)


def _tape(flow: Flow, half: Binding) -> Shape:
    return flow.shape(half.arguments[0]) if half.operator == c.Prim("_backward") else flow.shape(half.target).item(1)


class _Opener(Reshaper):
    def __init__(self, flow: Flow, waiting: Collection[Shape]) -> None:
        def leaf(shape: Shape) -> Type | None:
            opened = shape.type.name == "_tape" and shape not in waiting
            return arrow(shape.type.arguments[:1], shape.type.arguments[1]) if opened else None

        has_tape = holding(flow.program.variants, "_tape")
        super().__init__(Retyper(flow, lambda shape: has_tape(shape.type), leaf, flow.program.variants))

    def binding(self, binding: Binding) -> Atom:
        if binding.operator == c.Prim("_backward") and self.atom(binding.arguments[0]).type.name == "->":
            return self.emit(c.Apply(), self.arguments(binding), binding.target.type, name=binding.target.name)
        return super().binding(binding)
