"""Folding: an operation whose result follows from how its operands were made.

    2 + 3    becomes    5          x + (-y)    becomes    x - y

No rule changes a bit of a float. So `x + 0.0` stays, which changes -0.0, and so does `x * 0.0`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from attrs import frozen

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const, Scalar
from nablam.lang.diagnostics import Fault
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import INT, Type
from nablam.passes.simplify.ranges import Ranges
from nablam.passes.simplify.share import Available, identity

LONGEST_FOLDED = 200  # Characters in a string.


@frozen(eq=False)
class Hole:
    """Stands for an atom that `fits`, and for the same one throughout a rule."""

    fits: Callable[[Atom, Ranges], bool] = lambda atom, ranges: True


# A hole, a constant, or a primitive's name with its operands.
Pattern = Hole | Scalar | tuple["Pattern", ...]

X, Y = Hole(), Hole()
N = Hole(lambda atom, _: atom.type == INT)
NATURAL = Hole(lambda atom, ranges: ranges.is_natural(atom))
REGULAR = Hole(
    lambda atom, _: isinstance(atom, Const) and isinstance(atom.value, float) and 0 < abs(atom.value) < math.inf
)

RULES: dict[str, list[tuple[tuple[Pattern, ...], Pattern]]] = {
    "+": [((0, X), X), ((X, 0), X), ((("-", X, Y), Y), X)],
    "-": [((X, 0), X)],
    "*": [((1, X), X), ((X, 1), X), ((0, X), 0)],
    "=": [((N, N), True)],
    "<>": [((N, N), False)],
    "<": [((NATURAL, 0), False)],
    ">=": [((NATURAL, 0), True)],
    "<=": [((0, NATURAL), True)],
    "max": [((0, NATURAL), NATURAL)],
    "+.": [((X, ("~-.", Y)), ("-.", X, Y))],
    "*.": [((1.0, X), X), ((X, 1.0), X)],
    "/.": [((X, 1.0), X)],
    "**": [((X, 1.0), X)],
    "^": [(("", X), X), ((X, ""), X)],
    # `times` lets zero win against inf and nan. Beside a regular constant it has nothing to win against.
    "times": [
        ((1.0, X), X),
        ((X, 1.0), X),
        ((-1.0, X), ("~-.", X)),
        ((X, -1.0), ("~-.", X)),
        ((REGULAR, X), ("*.", REGULAR, X)),
        ((X, REGULAR), ("*.", X, REGULAR)),
    ],
}


class Cheaper(NamedTuple):
    """Another primitive that gives the same result."""

    name: str
    arguments: list[Atom]


class Folder:
    """`made` has the binding of each variable so far."""

    def __init__(self, available: Available, made: Mapping[Atom, Binding], ranges: Ranges) -> None:
        self.available, self.made, self.ranges = available, made, ranges

    def fold(self, operator: c.Operator, arguments: Sequence[Atom], type_: Type) -> Atom | Cheaper | None:
        source = self.made.get(arguments[0]) if arguments else None
        match operator, source:
            case c.Field(index), Binding(operator=c.MakeTuple(), arguments=items):
                return items[index]
            case c.MakeTuple(), Binding(operator=c.Field(), arguments=[whole]) if whole.type == type_:
                fields = [self.available.find((c.Field(i), part.type), [whole]) for i, part in enumerate(arguments)]
                return whole if fields == list(arguments) else None
            case c.Prim("Array.length"), _:
                return self.ranges.length(arguments[0])
            case c.Prim("^"), None if joined := self.joined(*arguments):
                return joined
            case c.Prim(name), _:
                values = [argument.value for argument in arguments if isinstance(argument, Const)]
                return _evaluate(name, values) if len(values) == len(arguments) else self.by_rule(name, arguments)
        return None

    def joined(self, left: Atom, right: Atom) -> Cheaper | None:
        """`"a" ^ ("b" ^ x)` is `"ab" ^ x`."""
        match left, self.made.get(right):
            case Const(first), Binding(operator=c.Prim("^"), arguments=[Const(second), rest]):
                both = _evaluate("^", [first, second])
                return Cheaper("^", [both, rest]) if both else None
        return None

    def by_rule(self, name: str, arguments: Sequence[Atom]) -> Atom | Cheaper | None:
        for operands, result in RULES.get(name, ()):
            holes: dict[Hole, Atom] = {}
            if self.matches(operands, arguments, holes):
                if isinstance(result, tuple):
                    return Cheaper(str(result[0]), [_filled(operand, holes) for operand in result[1:]])
                return _filled(result, holes)
        return None

    def matches(self, patterns: Sequence[Pattern], atoms: Sequence[Atom], holes: dict[Hole, Atom]) -> bool:
        for pattern, atom in zip(patterns, atoms, strict=True):
            if isinstance(pattern, Hole):
                same = holes.setdefault(pattern, atom)
                fits = (same is atom or identity(same) == identity(atom)) and pattern.fits(atom, self.ranges)
            elif isinstance(pattern, tuple):
                source = self.made.get(atom)
                fits = source is not None and source.operator == c.Prim(str(pattern[0]))
                fits = fits and source is not None and self.matches(pattern[1:], source.arguments, holes)
            else:
                fits = isinstance(atom, Const) and repr(atom.value) == repr(pattern)
            if not fits:
                return False
        return True


def _filled(pattern: Pattern, holes: dict[Hole, Atom]) -> Atom:
    assert not isinstance(pattern, tuple), "the result of a rule is one operation at most"
    return holes[pattern] if isinstance(pattern, Hole) else Const(pattern)


def _evaluate(name: str, values: Sequence[Scalar]) -> Const | None:
    """An operation that fails stays. So does one that makes a nan, so that the place where it happens can be found."""
    row = PRIMITIVES[name]
    if not row.run:
        return None
    try:
        value = row.run(*values)
    except Fault:
        return None
    kept = (row.partials and value != value) or (isinstance(value, str) and len(value) > LONGEST_FOLDED)
    return None if kept else Const(value)
