"""The adjoints of the backward pass that is being written: sums of atoms, and for what is stored, code on its home."""

from collections.abc import Iterable, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Const, Var
from nablam.lang.rewrite import Builder
from nablam.lang.types import FLOAT, UNIT
from nablam.passes.ad.pullback.layout import CONSTANT, Layout, Leaf
from nablam.passes.ad.pullback.residuals import READ_AGAIN, WRITE_AGAIN

Home = tuple[Atom] | tuple[Atom, Atom]  # Where an adjoint is stored: a cell, or a shadow and an index.
ZERO = Const(0.0)  # This very atom is an adjoint that is known to be zero, for which no code is written.


class Adjoints:
    def __init__(self, code: Builder, layout: Layout) -> None:
        self.code, self.layout = code, layout
        self.sums: dict[Leaf, Atom] = {}
        self.homes: dict[Leaf, tuple[Home, int]] = {}  # For the markers: the leaves that plain code has loaded.
        self.gates: dict[Atom, Atom] = {}  # For an adjoint, a slope at a kink. Where that is zero, so is the adjoint.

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
        held = self.code.emit(c.Prim("!") if len(home) == 1 else READ_AGAIN, home, home[0].type.arguments[0])
        return self.code.unpack(held, len(held.type.arguments) or 1)

    def poke(self, home: Home, amounts: Sequence[Atom]) -> None:
        self.code.emit(c.Prim(":=") if len(home) == 1 else WRITE_AGAIN, [*home, self.code.pack(amounts)], UNIT)

    def accumulate(self, home: Home, amounts: Sequence[Atom]) -> None:
        if any(amount is not ZERO for amount in amounts):
            sums = self.peek(home)
            self.poke(home, [*map(self.plus, sums, amounts), *sums[len(amounts) :]])
