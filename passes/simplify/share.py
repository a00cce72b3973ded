"""Sharing: an operation that was done before, in this block or one around it, need not be done again.

sin x + sin x    becomes    let sin_x = sin x in sin_x + sin_x
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from nablam.lang.core import Atom, Binding, Const, Operator, Prim
from nablam.lang.effects import allocates, reads


class Available:
    """The results that are in scope, by the operation that gave them."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Atom] = {}  # In the order of binding, so leaving a block pops its own.

    def find(self, operation: Hashable, arguments: Iterable[Atom]) -> Atom | None:
        return self._results.get((operation, *map(identity, arguments)))

    def add(self, operation: Hashable, arguments: Iterable[Atom], result: Atom) -> None:
        self._results.setdefault((operation, *map(identity, arguments)), result)

    @contextmanager
    def scope(self) -> Iterator[None]:
        count = len(self._results)
        yield
        while len(self._results) > count:
            self._results.popitem()


class Memory:
    """What refs and arrays are known to hold. A write may be to any of them, and so it starts a new `era`."""

    def __init__(self, available: Available) -> None:
        self.available, self.era = available, 0

    def find(self, operator: Operator, arguments: Sequence[Atom]) -> Atom | None:
        return self.available.find(self.era, arguments) if reads(operator) else None

    def learn(self, binding: Binding) -> None:
        if reads(binding.operator):
            self.available.add(self.era, binding.arguments, binding.target)
        elif not allocates(binding.operator):
            self.forget()
            if isinstance(store := binding.operator, Prim) and store.name in (":=", ".()<-") and not store.purpose:
                self.available.add(self.era, binding.arguments[:-1], binding.arguments[-1])

    def forget(self) -> None:
        self.era += 1


def identity(atom: Atom) -> Hashable:
    """Constants are equal by their text, which tells 0.0 from -0.0."""
    return repr(atom.value) if isinstance(atom, Const) else atom
