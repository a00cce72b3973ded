"""Sharing: an operation that was done before, in this block or one around it, need not be done again.

sin x + sin x    becomes    let sin_x = sin x in sin_x + sin_x
"""

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from nablam.lang.core import Atom, Const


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


def identity(atom: Atom) -> Hashable:
    """Constants are equal by their text, which tells 0.0 from -0.0."""
    return repr(atom.value) if isinstance(atom, Const) else atom
