"""The closure types of a stage: which lambdas flow to which calls."""

from collections.abc import Iterator
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.show.declarations import as_printed
from nablam.lang.types import Constructor, Type


class ClosureType(NamedTuple):
    """`signature` is that of its `apply`, if it has one. A call is the function that it is in, and its place."""

    name: str
    signature: Type | None
    lambdas: tuple[Constructor, ...]
    calls: list[tuple[c.Function | None, Span]]


def closure_types(program: c.Program) -> Iterator[ClosureType]:
    """A closure is called by an `apply`, which only matches on it, or by the match itself once that is inlined."""
    applies = {function: body for function, body in program.functions.items() if _only_matches(body)}
    calls: dict[str, dict[tuple[c.Function | None, Span], None]] = {}
    for caller, body in [*program.functions.items(), (None, program.main)]:
        for binding in c.walk(body):
            match binding.operator:
                case c.Call(function) | c.Closure(function) if function in applies:
                    calls.setdefault(function.parameters[0].name, {})[caller, binding.span] = None
                case c.Match() if not (caller in applies and binding is body.tail):
                    calls.setdefault(binding.arguments[0].type.name, {})[caller, binding.span] = None
    signatures = {function.parameters[0].name: function.type.arguments[1] for function in applies}
    for name, variant in as_printed(program.variants).items():
        if any(constructor.origin is not NOWHERE for constructor in variant.constructors):
            yield ClosureType(name, signatures.get(name), variant.constructors, list(calls.get(name, ())))


def _only_matches(body: c.Block) -> bool:
    match body.bindings:
        case [c.Binding(_, c.Match(), (scrutinee,))]:
            return scrutinee is body.parameters[0]
    return False
