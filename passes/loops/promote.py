"""Promotion: refs that never leave the function that makes them become variables.

Needs lifted functions. A branch gives back the values that it changes, and a loop carries them. A `while` loop that
would carry one becomes a function.

    let s = ref 0.0 in for i = 1 to n do s := !s + f i done; !s

becomes

    for i = 1 to n with s = 0.0 do s + f i done
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import reachable
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import UNIT, tuple_of
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.recursion import Again, LoopBuilder

_MAKE, _READ, _WRITE = c.Prim("ref"), c.Prim("!"), c.Prim(":=")
# Every arm gives back all that any arm writes. So a branch that writes more refs than this leaves them refs.
MOST_GIVEN_BACK = 24


def promote_refs(program: Program) -> Program:
    functions = {f: _promoted(body, f) for f, body in program.functions.items()}
    main = _promoted(program.main, Function("main", (), UNIT, origin="main"))
    if main is program.main and functions == program.functions:
        return program
    return lift_lambdas(evolve(program, functions=functions, main=main))


def _promoted(body: Block, function: Function) -> Block:
    local = _LocalRefs(body)
    return _Promoter(body, local, function).block(body) if local.cells else body


class _LocalRefs:
    """`cells` are the refs of a function that can be variables."""

    def __init__(self, body: Block) -> None:
        bindings = list(c.walk(body))
        made = [binding.target for binding in bindings if binding.operator == _MAKE]
        uses = Counter(c.uses(body) if made else ())
        accesses = Counter(b.arguments[0] for b in bindings if made and b.operator in (_READ, _WRITE))
        self.cells: dict[Atom, Var] = {cell: cell for cell in made if uses[cell] == accesses[cell]}
        self.written = cache(self._written)
        for binding in reversed(bindings) if self.cells else ():
            for cell in self._stuck(binding):
                self.cells.pop(cell, None)

    def _written(self, binding: Binding) -> list[Var]:
        """The cells that a binding writes, of those made before it."""
        if binding.operator == _WRITE and binding.arguments[0] in self.cells:
            return [self.cells[binding.arguments[0]]]
        inner = {b.target: b for block in binding.blocks for b in block.bindings}
        found = {cell: None for b in inner.values() for cell in self.written(b)}
        return [cell for cell in found if cell not in inner and cell in self.cells]

    def _stuck(self, binding: Binding) -> Iterable[Var]:
        """A comprehension has no way to carry a value, and a marker's block may run at another time."""
        if isinstance(binding.operator, c.Region):
            return c.free(*binding.blocks)
        written = self.written(binding)
        too_many = len(written) > MOST_GIVEN_BACK and not c.is_loop(binding)
        return written if too_many or binding.operator == c.Generate() else ()


class _Promoter(LoopBuilder):
    def __init__(self, body: Block, refs: _LocalRefs, function: Function) -> None:
        super().__init__()
        self.local, self.written, self.enclosing = refs.cells, refs.written, function
        stores = [b.arguments for b in c.walk(body) if b.operator == _WRITE and b.arguments[0] in self.local]
        self.names = {value: self.local[cell].name for cell, value in stores}
        self.values: dict[Atom, Atom] = {}  # What each local ref holds now.
        # After these the function returns. Nothing is given back from them, or a tail call would be one no more.
        self.last = reachable([body.tail], lambda b: [arm.tail for arm in b.blocks] if b and not c.is_loop(b) else ())

    def binding(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, binding.arguments, binding.target
        if operator == _READ and arguments[0] in self.local:
            return self.values[arguments[0]]
        if (cell := arguments[0] if operator == _WRITE else target) in self.local:
            self.values[cell] = self.atom(arguments[-1])
            return NOTHING
        if cells := [cell for cell in self.written(binding) if cell in self.local]:
            return self.repeat(binding, cells) if operator == c.While() else self.carry(binding, cells)
        return self.named(self.names.get(target, ""), lambda: Rewriter.binding(self, binding))

    def carry(self, binding: Binding, cells: Sequence[Var]) -> Atom:
        """Each block gives what the cells hold after its own values. A loop's blocks also take that."""

        def count(block: Block) -> int:
            if isinstance(operator, c.Loop):
                return len(block.parameters) - 1
            return 0 if given and block.result.type == UNIT else 1

        def giving(block: Block) -> Block:
            def body() -> Atom:
                return self.pack([*self.unpack(self.body(block), count(block)), *[self.values[x] for x in given]])

            states = {cell: Var(cell.name, cell.type.arguments[0]) for cell in carried}
            self.values.update((states or before).items())
            return self.build(body, [*map(self.fresh, block.parameters), *states.values()])

        operator = c.Loop(binding.operator.step) if isinstance(binding.operator, c.Loop) else binding.operator
        carried, before = cells if c.is_loop(binding) else (), {cell: self.values[cell] for cell in cells}
        given = carried if binding in self.last else cells
        arguments, own = [*self.arguments(binding), *[before[cell] for cell in carried]], count(binding.blocks[-1])
        names = [*[binding.target.name] * own, *[cell.name for cell in given]]
        results = self.several(operator, arguments, [giving(block) for block in binding.blocks], names)
        self.values |= zip(given, results[own:], strict=True)
        return self.pack(results[:own])

    def repeat(self, loop: Binding, cells: Sequence[Var]) -> Atom:
        def held() -> list[Atom]:
            return [self.values[cell] for cell in cells]

        def turn(again: Again) -> Atom:
            def go_on() -> Atom:
                self.body(body)
                return again(held())

            self.values.update(zip(cells, states, strict=True))
            goes_on, tested = self.body(test), held()
            return self.branch(goes_on, go_on, lambda: self.pack(tested))

        test, body = loop.blocks
        states = {Var(cell.name, cell.type.arguments[0]): self.values[cell] for cell in cells}
        final = self.recursion("loop", states, tuple_of([state.type for state in states]), turn)
        parts = [final] if len(cells) == 1 else [self.field(final, i, cell.name) for i, cell in enumerate(cells)]
        self.values |= zip(cells, parts, strict=True)
        return NOTHING
