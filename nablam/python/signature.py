"""The types at which a call uses a function that has type variables.

A Python int is overloaded like an integer literal, and a list may stand for an array.
"""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from attrs import frozen

from nablam.lang.infer.unify import Kind, Mismatch, Solver
from nablam.lang.types import BOOL, FLOAT, STRING, UNIT, Type, Variants, array_of, list_of, substitute
from nablam.python.values import Unfit, Variant, fields_of, labelled, plain

_SCALARS = frozenset({float, int, bool, str, type(None), range})


def outline(value: Any) -> Hashable:
    """All that decides the type of a value. It is quick to find, so it is the key to the compiled code.

    It holds None where the value is no plain one, and then says nothing.
    """
    kind = type(value)
    if kind in _SCALARS:
        return kind.__name__
    if kind is tuple or kind is list:
        parts = tuple(map(outline, value)) if kind is tuple else frozenset(map(outline, value))
        return None if None in parts else parts
    if (kind is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "fiub":
        return f"{value.dtype.kind}{value.ndim}"
    if isinstance(value, dict):
        fields = tuple(map(outline, value.values()))
        return None if None in fields else ("dict", *value, fields)
    return None


@frozen(eq=False)
class Signature:
    """`kinds` has the type variables, and `owners` says which type each constructor means where nothing else does."""

    parameters: tuple[Type, ...]
    result: Type
    kinds: Mapping[str, Kind]
    variants: Variants
    owners: Mapping[str, tuple[str, int]]

    def instance(self, arguments: Sequence[Any]) -> tuple[Type, ...]:
        """The types of the parameters and then of the result. Whether the arguments fit is found as they are passed."""
        solver = Solver(self.variants)
        fresh = {name: solver.fresh(kind) for name, kind in self.kinds.items()}
        types = [substitute(type_, fresh) for type_ in (*self.parameters, self.result)]
        pending, nones = list(zip(arguments, types, strict=False)), []
        for value, type_ in pending:
            if value is None:
                nones.append(type_)  # Another item may show it to be an option.
            elif solver.variables([type_]):
                with suppress(Mismatch, Unfit):
                    pending += self._parts(solver, plain(value), type_)
        for type_ in nones:
            with suppress(Mismatch):
                solver.unify(type_, UNIT)
        defaults = {name: solver.default(name) for name in solver.variables(types)}
        return tuple([substitute(solver.resolve(type_), defaults) for type_ in types])

    def _parts(self, solver: Solver, value: Any, type_: Type) -> list[tuple[Any, Type]]:
        """Learn what the outside of `value` says about `type_`, and give its parts with their types."""
        if solver.head(type_).is_variable:
            solver.unify(type_, self._outside(solver, value))
        known = solver.head(type_)
        if known.name == "*" and isinstance(value, tuple):
            return list(zip(value, known.arguments, strict=False))
        if known.name in ("list", "array") and isinstance(value, np.ndarray):
            return [(np.zeros((1,) * (value.ndim - 1), value.dtype), known.arguments[0])]
        if known.name in ("list", "array") and isinstance(value, list | range):
            return [(item, known.arguments[0]) for item in (value if isinstance(value, list) else [0])]
        if known.name in self.variants and (variant := self.variants[known.name]).is_record:
            given, pairs = (
                labelled(value) or {},
                zip(variant.constructors[0].labels, variant.fields(known, 0), strict=True),
            )
            return [(given[label], own) for label, own in pairs if label in given]
        if known.name in self.variants and isinstance(value, Variant):
            _, fields, types = fields_of(value, known, self.variants)
            return list(zip(fields, types, strict=True))
        return []

    def _outside(self, solver: Solver, value: Any) -> Type:
        labels = {*(labelled(value) or ())}
        for name, variant in reversed(self.variants.items()):
            if variant.is_record and {*variant.constructors[0].labels} == labels:
                return Type(name, tuple([solver.fresh() for _ in variant.parameters]))
        match value:
            case bool():
                return BOOL
            case int():
                return solver.fresh(Kind.DATA | Kind.NUMBER)
            case numbers.Real() | numbers.Complex():
                return FLOAT
            case str():
                return STRING
            case (_, _, *_) if isinstance(value, tuple):
                return Type("*", tuple([solver.fresh() for _ in value]))
            case list() | range():
                return list_of(solver.fresh())
            case np.ndarray():
                return array_of(solver.fresh())
            case Variant(name) if name in self.owners:
                owner = self.owners[name][0]
                return Type(owner, tuple([solver.fresh() for _ in self.variants[owner].parameters]))
        return solver.fresh()
