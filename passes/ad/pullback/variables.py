"""Refs that never leave the function that makes them become variables.

A branch gives back the values that it changes, a `for` loop carries them, and a `while` loop is a local function.

    let s = ref 0.0 in for i = 1 to n do s := !s + f i done; !s    is a fold over i, of s + f i
"""

from collections import Counter
from collections.abc import Sequence

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Var
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import UNIT, tuple_of
from nablam.passes.loops import Fold

_MAKE, _READ, _WRITE = c.Prim("ref"), c.Prim("!"), c.Prim(":=")


def promote_refs(function: Function, body: Block) -> Block:
    bindings, uses = list(c.walk(body)), Counter(c.uses(body))
    accesses = Counter(b.arguments[0] for b in bindings if b.operator in (_READ, _WRITE))
    local: set[Atom] = {b.target for b in bindings if b.operator == _MAKE and uses[b.target] == accesses[b.target]}
    # A comprehension has no way to carry a value, and a marker's block may run at another time.
    for binding in bindings:
        if binding.blocks and isinstance(binding.operator, c.Generate | c.Prim):
            crossing = (_WRITE,) if binding.operator == c.Generate() else (_WRITE, _READ)
            inner = list(c.walk(*binding.blocks))
            local -= {b.arguments[0] for b in inner if b.operator in crossing} - {b.target for b in inner}
    stores = [b.arguments for b in bindings if b.operator == _WRITE and b.arguments[0] in local]
    return _Promoter(function, local, {value: _name(cell) for cell, value in stores}).block(body)


def _name(cell: Atom) -> str:
    return cell.name if isinstance(cell, Var) else ""


class _Promoter(Rewriter):
    def __init__(self, function: Function, local: set[Atom], names: dict[Atom, str]) -> None:
        super().__init__()
        self.enclosing, self.local, self.names = function, local, names
        self.values: dict[Atom, Atom] = {}  # What each ref in scope holds now.
        self.last: set[Binding | None] = set()  # After these bindings the function returns.

    def block(self, block: Block) -> Block:
        if not self.last:
            self.last.add(block.tail)
        outer = dict(self.values)
        rewritten, self.values = super().block(block), outer
        return rewritten

    def carrier(self, cell: Atom) -> Var:
        self.values[cell] = variable = Var(_name(cell), cell.type.arguments[0])
        return variable

    def receive(self, whole: Atom, count: int, cells: Sequence[Atom]) -> list[Atom]:
        """Take apart `count` values and then those of the cells."""
        names = [*[""] * count, *map(_name, cells)]
        parts = [whole] if len(names) == 1 else [self.field(whole, i, name) for i, name in enumerate(names)]
        self.values |= zip(cells, parts[count:], strict=True)
        return parts[:count]

    def binding(self, binding: Binding) -> Atom:
        operator, arguments = binding.operator, binding.arguments
        if binding.target in self.local:
            self.values[binding.target] = self.atom(arguments[0])
            return NOTHING
        if operator == _READ and arguments[0] in self.local:
            return self.values[arguments[0]]
        if operator == _WRITE and arguments[0] in self.local:
            self.values[arguments[0]] = self.atom(arguments[1])
            return NOTHING
        writes = [b.arguments[0] for b in c.walk(*binding.blocks) if b.operator == _WRITE] if self.values else []
        cells = [cell for cell in dict.fromkeys(writes) if cell in self.values]
        if isinstance(operator, c.While):
            return self.repeat(binding, cells)
        if isinstance(operator, c.For) and cells:
            return self.fold(binding, operator.step, cells)
        if binding in self.last and isinstance(operator, c.If | c.Match):
            self.last.update(block.tail for block in binding.blocks)
        elif cells:
            return self.choose(binding, cells)
        return self.named(self.names.get(binding.target, ""), lambda: Rewriter.binding(self, binding))

    def giving(self, block: Block, count: int, cells: Sequence[Atom], carried: bool = False) -> Block:
        """A block that gives the `count` parts of its own result, and then what the cells hold."""
        outer = dict(self.values)
        parameters = [*map(self.fresh, block.parameters), *map(self.carrier, cells if carried else ())]
        rewritten = self.build(
            lambda: self.pack([*self.unpack(self.body(block), count), *[self.values[cell] for cell in cells]]),
            parameters,
        )
        self.values = outer
        return rewritten

    def choose(self, binding: Binding, cells: Sequence[Atom]) -> Atom:
        count = int(binding.target.type != UNIT)
        blocks = [self.giving(block, count, cells) for block in binding.blocks]
        whole = self.emit(binding.operator, self.arguments(binding), blocks[0].result.type, blocks)
        return self.pack(self.receive(whole, count, cells))

    def fold(self, binding: Binding, step: int, cells: Sequence[Atom]) -> Atom:
        count, arguments = len(binding.arguments) - 2, [*self.arguments(binding), *[self.values[x] for x in cells]]
        block = self.giving(binding.blocks[0], count, cells, carried=True)
        return self.pack(self.receive(self.emit(Fold(step), arguments, block.result.type, [block]), count, cells))

    def repeat(self, binding: Binding, cells: Sequence[Atom]) -> Atom:
        def held() -> list[Atom]:
            return [self.values[cell] for cell in cells] or [NOTHING]

        def turn() -> Atom:
            goes_on, tested = self.body(test), held()
            return self.branch(goes_on, again, lambda: self.pack(tested))

        def again() -> Atom:
            self.body(body)
            return self.call(loop, *held())

        (test, body), initial, outer = binding.blocks, held(), dict(self.values)
        types = tuple([atom.type for atom in initial])
        loop = Function("loop", types, tuple_of(types), self.span, self.enclosing.origin)
        self.define(loop, self.build(turn, [self.carrier(cell) for cell in cells] or [Var("", UNIT)]))
        self.values = outer
        self.receive(self.call(loop, *initial), 0, cells)
        return NOTHING
