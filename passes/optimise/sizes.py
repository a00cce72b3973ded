"""Which loops turn equally often, and which indices and sizes cannot be wrong."""

from collections.abc import Hashable, Iterable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const, Program
from nablam.lang.effects import never_returns
from nablam.lang.graphs import reachable

LARGEST_ARRAY = 2**28
Count = frozenset[Hashable]  # Names for one number.


class Sizes:
    def __init__(self, program: Program) -> None:
        self.made: dict[Atom, Binding] = {}
        self.learn(c.walk(*program.bodies))

    def learn(self, bindings: Iterable[Binding]) -> None:
        self.made.update((binding.target, binding) for binding in bindings)

    def count(self, size: Atom) -> Count:
        return frozenset(reachable(list[Hashable]([size]), self._equals))

    def length(self, array: Atom) -> Count:
        return frozenset(reachable(list[Hashable]([("length", array)]), self._equals))

    def turns(self, loop: Binding) -> Count:
        """No name at all unless the indices are those of an array, from 0 up or down to 0."""
        if not isinstance(loop.operator, c.Loop):
            return self.count(loop.arguments[0]) if isinstance(loop.operator, c.Generate) else frozenset()
        low, high = loop.arguments[:2][:: loop.operator.step]
        return self._past(high) | {("past", high)} if isinstance(low, Const) and low.value == 0 else frozenset()

    def is_valid(self, size: Atom) -> bool:
        """Whether an array can have this size."""
        if isinstance(size, Const):
            return isinstance(size.value, int) and 0 <= size.value <= LARGEST_ARRAY
        made = self.made.get(size)
        passed = made and self._checked(made)
        return bool(made and made.operator == c.Prim("Array.length")) or any(map(self.is_valid, passed or ()))

    def _past(self, last: Atom) -> Count:
        if isinstance(last, Const):
            return frozenset([last.value + 1] if isinstance(last.value, int) else [])
        match self.made.get(last):
            case Binding(operator=c.Prim("-"), arguments=(size, Const(1))):
                match self.made.get(size):
                    case Binding(operator=c.Prim("max"), arguments=(Const(0), other)):
                        return self.count(size) | self.count(other)
                return self.count(size)
        return frozenset()

    def _equals(self, name: Hashable) -> list[Hashable]:
        match name, self.made.get(name[1] if isinstance(name, tuple) else name):  # type: ignore[arg-type]
            case Const(value), _:
                return [value]
            case tuple(), Binding(operator=c.Generate() | c.Prim("Array.make"), arguments=(size, *_)):
                return [size]
            case tuple(), Binding(operator=c.MakeArray(), arguments=items):
                return [len(items)]
            case c.Var(), Binding(operator=c.Prim("Array.length"), arguments=(array,)):
                return [("length", array)]
            case c.Var(), Binding() as made:
                return [*self._checked(made)]
        return []

    def _checked(self, binding: Binding) -> tuple[Atom, ...]:
        """The n and m of `if n = m then n else failwith ...`."""
        if binding.operator == c.If() and (test := self.made.get(binding.arguments[0])):
            then, otherwise = binding.blocks
            fails = otherwise.tail and never_returns(otherwise.tail.operator)
            if fails and test.operator == c.Prim("=") and then.result in test.arguments:
                return test.arguments
        return ()
