"""The adjoints of the backward pass that is being written: sums of atoms, and for what is stored, code on its home."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Const, Var
from nablam.lang.effects import is_pure, writes
from nablam.lang.rewrite import Builder
from nablam.lang.types import FLOAT, UNIT
from nablam.passes.ad.pullback.layout import CONSTANT, Layout, Leaf
from nablam.passes.ad.pullback.residuals import READ_AGAIN, WRITE_AGAIN
from nablam.passes.simplify.share import identity

Home = tuple[Atom] | tuple[Atom, Atom]  # Where an adjoint is stored: a cell, or a shadow and an index.
ZERO = Const(0.0)  # This very atom is an adjoint that is known to be zero, for which no code is written.


class _Access(NamedTuple):
    """A home in the block that is being built: what it held at first, what it holds now, and the store of that."""

    home: Home
    first: Sequence[Atom]
    now: Sequence[Atom]
    binding: Binding


class Adjoints:
    def __init__(self, code: Builder, layout: Layout) -> None:
        self.code, self.layout = code, layout
        self.sums: dict[Leaf, Atom] = {}
        self.homes: dict[Leaf, tuple[Home, int]] = {}  # For the markers: the leaves that plain code has loaded.
        self.gates: dict[Atom, Atom] = {}  # For an adjoint, a slope at a kink. Where that is zero, so is the adjoint.
        self._last: _Access | None = None

    def take(self, variable: Var) -> list[Atom]:
        return [self.sums.pop(leaf, ZERO) for leaf in self.layout.leaves(variable)]

    def give(self, leaves: Iterable[Leaf], amounts: Iterable[Atom]) -> None:
        for leaf, amount in zip(leaves, amounts, strict=False):
            if leaf in self.homes:
                home, index = self.homes[leaf]
                self.accumulate(home, [*[ZERO] * index, amount])
            elif leaf is not CONSTANT and amount is not ZERO:
                self.sums[leaf] = self.plus(self.sums.get(leaf, ZERO), amount, leaf.name)

    def plus(self, a: Atom, b: Atom, name: str = "") -> Atom:
        return b if a is ZERO else a if b is ZERO else self.code.emit(c.Prim("+."), [a, b], FLOAT, name=name)

    def of(self, leaf: Leaf) -> Atom:
        if leaf not in self.homes:
            return self.sums.get(leaf, ZERO)
        home, index = self.homes[leaf]
        amounts = self.peek(home)
        if self.layout.kept:
            self.poke(home, [*amounts[:index], ZERO, *amounts[index + 1 :]])
        return amounts[index]

    def peek(self, home: Home) -> list[Atom]:
        if last := self._just_used(home):
            return list(last.now)
        held = self.code.emit(c.Prim("!") if len(home) == 1 else READ_AGAIN, home, home[0].type.arguments[0])
        read, amounts = self.code.bindings[-1], self.code.unpack(held, len(held.type.arguments) or 1)
        self._last = _Access(home, amounts, amounts, read)
        return amounts

    def poke(self, home: Home, amounts: Sequence[Atom]) -> None:
        """It takes the place of a store just before. So `a.(i) <- a.(i) + x` leaves the adjoint of `a.(i)` alone."""
        last = self._just_used(home)
        if last and writes(last.binding.operator):
            self.code.bindings.remove(last.binding)
        if last and list(amounts) == list(last.first):
            self._last = None
            return
        self.code.emit(c.Prim(":=") if len(home) == 1 else WRITE_AGAIN, [*home, self.code.pack(amounts)], UNIT)
        self._last = _Access(home, last.first if last else (), amounts, self.code.bindings[-1])

    def _just_used(self, home: Home) -> _Access | None:
        """The last access, if it was to this home and only arithmetic has followed."""
        last = self._last
        if not last or list(map(identity, last.home)) != list(map(identity, home)):
            return None
        impure = (binding for binding in reversed(self.code.bindings) if not is_pure(binding.operator))
        return last if next(impure, None) is last.binding else None

    def accumulate(self, home: Home, amounts: Sequence[Atom]) -> None:
        if any(amount is not ZERO for amount in amounts):
            sums = self.peek(home)
            self.poke(home, [*map(self.plus, sums, amounts), *sums[len(amounts) :]])
