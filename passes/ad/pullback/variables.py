"""Refs that never leave the function that makes them become variables.

A branch gives back the values that it changes, and a loop carries them.

    let s = ref 0.0 in for i = 1 to n do s := !s + f i done; !s    is a fold over i, of s + f i
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Var
from nablam.lang.graphs import reachable
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import UNIT
from nablam.passes.loops.recursion import Fold, LoopBuilder

_MAKE, _READ, _WRITE = c.Prim("ref"), c.Prim("!"), c.Prim(":=")


def promote_refs(body: Block) -> Block:
    return _Promoter(body).block(body)


class _Promoter(LoopBuilder):
    def __init__(self, body: Block) -> None:
        super().__init__()
        bindings, uses = list(c.walk(body)), Counter(c.uses(body))
        accesses = Counter(b.arguments[0] for b in bindings if b.operator in (_READ, _WRITE))
        made = [binding.target for binding in bindings if binding.operator == _MAKE]
        self.local: dict[Atom, Var] = {cell: cell for cell in made if uses[cell] == accesses[cell]}
        self.written = cache(self._written)
        for binding in bindings:
            for cell in self.crossing(binding):
                self.local.pop(cell, None)
        stores = [b.arguments for b in bindings if b.operator == _WRITE and b.arguments[0] in self.local]
        self.names = {value: self.local[cell].name for cell, value in stores}
        self.values: dict[Atom, Atom] = {}  # What each local ref holds now.
        # After these the function returns. Nothing is given back from them, or a tail call would be one no more.
        self.last = reachable([body.tail], lambda b: [arm.tail for arm in b.blocks] if b and not c.is_loop(b) else ())

    def _written(self, binding: Binding) -> dict[Var, None]:
        """The local refs that a binding writes, of those made before it."""
        if binding.operator == _WRITE and binding.arguments[0] in self.local:
            return {self.local[binding.arguments[0]]: None}
        inner = {b.target: b for block in binding.blocks for b in block.bindings}
        return {cell: None for b in inner.values() for cell in self.written(b) if cell not in inner}

    def crossing(self, binding: Binding) -> set[Var]:
        """A comprehension has no way to carry a value, and a marker's block may run at another time."""
        if isinstance(binding.operator, c.Prim) and binding.blocks:
            return set(c.free(*binding.blocks))
        return set(self.written(binding) if binding.operator == c.Generate() else ())

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        if operator == _READ and arguments[0] in self.local:
            return self.values[arguments[0]]
        if (cell := arguments[0] if operator == _WRITE else target) in self.local:
            self.values[cell] = self.atom(arguments[-1])
            return NOTHING
        if cells := [cell for cell in self.written(binding) if cell in self.local]:
            return self.carry(binding, cells)
        return self.named(self.names.get(target, ""), lambda: Rewriter.binding(self, binding))

    def carry(self, binding: Binding, cells: Sequence[Var]) -> Atom:
        """Each block gives what the cells hold after its own values. A loop's blocks also take that."""

        def count(block: Block) -> int:
            if isinstance(operator, c.For):
                return len(block.parameters) - 1
            return 0 if given and block.result.type == UNIT else 1

        def giving(block: Block) -> Block:
            def body() -> Atom:
                return self.pack([*self.unpack(self.body(block), count(block)), *[self.values[x] for x in given]])

            states = {cell: Var(cell.name, cell.type.arguments[0]) for cell in carried}
            self.values.update((states or before).items())
            return self.build(body, [*map(self.fresh, block.parameters), *states.values()])

        operator = Fold(binding.operator.step) if isinstance(binding.operator, c.For) else binding.operator
        carried, before = cells if c.is_loop(binding) else (), {cell: self.values[cell] for cell in cells}
        given = carried if binding in self.last else cells
        arguments, own = [*self.arguments(binding), *[before[cell] for cell in carried]], count(binding.blocks[-1])
        names = [*[binding.target.name] * own, *[cell.name for cell in given]]
        results = self.several(operator, arguments, [giving(block) for block in binding.blocks], names)
        self.values |= zip(given, results[own:], strict=True)
        return self.pack(results[:own])
