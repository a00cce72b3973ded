"""The closure types that `defun` has made: which lambdas flow to which calls."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.show.resugar import distinct_constructors
from nablam.lang.types import Constructor, Type


class ClosureType(NamedTuple):
    """`signature` is the function type that it stands for. A call is the function that it is in, and its place."""

    name: str
    signature: Type | None
    lambdas: tuple[Constructor, ...]
    calls: list[tuple[str, Span]]


def closure_types(before: c.Program, after: c.Program) -> Iterator[ClosureType]:
    """`after` is what `defun` made of `before`. The functions that it adds are the `apply`s, and come last."""
    old = Counter((function.name, function.span) for function in before.functions)
    applies: dict[c.Function, str] = {}
    for function in after.functions:
        old[function.name, function.span] -= 1
        if old[function.name, function.span] < 0:
            applies[function] = function.parameters[0].name
    calls: dict[str, dict[tuple[str, Span], None]] = {name: {} for name in applies.values()}
    for caller, body in [*[(f.name, body) for f, body in after.functions.items()], ("the top level", after.main)]:
        for binding in c.walk(body):
            if isinstance(binding.operator, c.Call | c.Closure) and binding.operator.function in applies:
                calls[applies[binding.operator.function]][caller, binding.span] = None
    signatures = {name: function.type.arguments[1] for function, name in applies.items()}
    for name, variant in distinct_constructors(after.variants).items():
        has_lambdas = name not in before.variants and any(each.origin is not NOWHERE for each in variant.constructors)
        if name in calls or has_lambdas:
            yield ClosureType(name, signatures.get(name), variant.constructors, list(calls.get(name, ())))
