"""What the shape of a term says, whatever its type."""

from collections.abc import Sequence
from typing import TypeVar

from attrs import evolve

from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES

S = TypeVar("S", bound=s.Statement)


def is_value(term: s.Term) -> bool:
    """Whether evaluating `term` has no effect and makes nothing mutable, so that it may be done any number of times."""
    match term:
        case s.Literal() | s.Char() | s.Lambda() | s.Array(()):
            return True
        case s.Name(name, binder):
            return binder is not None or PRIMITIVES[name].arity > 0
        case s.Tuple(items) | s.List(items) | s.Record(_, items, None, _, False):
            return all([is_value(item) for item in items])  # noqa: C419 - a generator would recurse on the C stack
        case s.Construct(_, argument):
            return argument is None or is_value(argument)
    return False


def tests_a_constant(function: s.Name, operands: Sequence[s.Term]) -> bool:
    """Whether this compares something with a constructor that has no argument."""
    if function.binder or function.name not in ("=", "<>", "==", "!=") or len(operands) != 2:
        return False
    return any(map(is_constant, operands))


def is_constant(term: s.Term) -> bool:
    match term:
        case s.Construct(_, None) | s.List(()) | s.Array(()):
            return True
    return False


def is_plain(pattern: s.Term) -> bool:
    """Whether a pattern only takes tuples apart."""
    return all(isinstance(node, s.Name | s.Wildcard | s.Tuple) for node in s.descendants(pattern))


def values_first(statement: S) -> list[S]:
    """The values in a `let rec` that use none of its names are defined before it."""
    if not (isinstance(statement, s.Let) and statement.recursive and len(statement.bindings) > 1):
        return [statement]
    own = {name.name for name in s.written_names(statement)}
    values = [b for b in statement.bindings if not isinstance(s.unannotated(b.value), s.Lambda | s.Match)]
    first = tuple([b for b in values if own.isdisjoint(name.name for name in s.names(b.value))])
    rest = tuple([binding for binding in statement.bindings if binding not in first])
    parts = [evolve(statement, bindings=first, recursive=False), evolve(statement, bindings=rest)]
    return [part for part in parts if part.bindings]
