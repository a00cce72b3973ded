"""Ranges: which ints are not negative, which are equal sizes, and which lie below a size.

With those a test of a size can go, and `a.(i)` in a loop over `a` cannot fail.
"""

from collections.abc import Mapping, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const
from nablam.lang.types import INT
from nablam.passes.simplify.share import Available, identity

_NATURAL, _EQUAL, _BELOW = "natural", "equal", "below"
LENGTH, MAKE = c.Prim("Array.length"), c.Prim("Array.make")


class Ranges:
    """`made` has the binding of each variable so far. A fact holds for as long as `available` keeps it."""

    def __init__(self, available: Available, made: Mapping[Atom, Binding]) -> None:
        self.available, self.made = available, made
        self.order: dict[Atom, int] = {}

    def learn(self, binding: Binding) -> None:
        """What holds once `binding` has run."""
        if (type_ := binding.target.type) == INT:
            self.order[binding.target] = len(self.order)
            match binding.operator, binding.arguments:
                case (c.Prim("Array.length"), _) | (c.Prim("max"), (Const(0), _)):
                    self.available.add(_NATURAL, [binding.target], binding.target)
        elif type_.name == "array" and (isinstance(binding.operator, c.Generate) or binding.operator == MAKE):
            self.available.add(_NATURAL, binding.arguments[:1], binding.arguments[0])

    def learn_equal(self, one: Atom, other: Atom) -> None:
        """Of two sizes that a check has found equal, the earlier stands for both."""
        first, second = sorted([one, other], key=lambda atom: self.order.get(atom, -1 - isinstance(atom, Const)))
        if second in self.made and self.made[second].operator == LENGTH:
            self.available.add(_EQUAL, [second], first)
            self.available.add(_NATURAL, [first], first)

    def learn_index(self, operator: c.Operator, arguments: Sequence[Atom], index: Atom) -> None:
        """What holds inside a loop."""
        size: Atom | None = arguments[0]
        if isinstance(operator, c.Loop):
            low, high = arguments[:2][:: operator.step]
            size = self._following(high) if self.is_natural(low) else None
        if size:
            self.available.add(_BELOW, [index], size)
            self.available.add(_NATURAL, [index], index)

    def canonical(self, atom: Atom) -> Atom:
        while atom in self.order and (equal := self.available.find(_EQUAL, [atom])):
            atom = equal
        return atom

    def is_natural(self, atom: Atom) -> bool:
        if isinstance(atom, Const):
            return type(atom.value) is int and atom.value >= 0
        return self.available.find(_NATURAL, [atom]) is not None

    def length(self, array: Atom) -> Atom | None:
        match self.made.get(array):
            case Binding(operator=c.Generate() | c.Prim("Array.make"), arguments=[size, *_]):
                return self.canonical(size)
            case Binding(operator=c.MakeArray(), arguments=items):
                return Const(len(items))
        known = self.available.find((LENGTH, INT), [array])
        return known and self.canonical(known)

    def is_in_bounds(self, array: Atom, index: Atom) -> bool:
        below = self._following(index) if isinstance(index, Const) else self.available.find(_BELOW, [index])
        if not (below and self.is_natural(index) and (length := self.length(array))):
            return False
        match self.canonical(below), length:
            case Const(int(most)), Const(int(size)):
                return most <= size
        return identity(self.canonical(below)) == identity(length)

    def _following(self, atom: Atom) -> Atom | None:
        """The int after `atom`, if there is one at hand."""
        match atom, self.made.get(atom):
            case Const(int(value)), _:
                return Const(value + 1)
            case _, Binding(operator=c.Prim("-"), arguments=[size, Const(1)]):
                return size
        return None
