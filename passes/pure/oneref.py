"""One ref: every cell of the program moves into one store.

Needs a first-order program with no derivative. Leaves at most one `ref`, which holds data with no ref in it, and no
array that is written after it is built. A ref becomes an index, and a written array an index and a length.

    let r = ref 1.0 in r := !r * x    becomes    let r = allocate_float_cell store 1.0 in
                                                 write_float_cell store r (read_float_cell store r * x)

After `mono` there are finitely many types of cell. So the store is a tuple with a map for each, and needs no cast.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Program, Var
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import INT, Type, array_of, holding, ref_of, stem_of, tuple_of
from nablam.passes.analysis.flow import Flow, Shape, within
from nablam.passes.analysis.retype import Reshaper, Retyper
from nablam.passes.drop import drop_below
from nablam.passes.lift import lift_lambdas
from nablam.passes.lower.link import Linker

_MAKE_ARRAYS = ("Array.make", "Array.of_list")
_RUN_OF_CELLS = tuple_of([INT, INT])


def merge_refs(program: Program) -> Program:
    merger = _Merger(Flow(program))
    merged = merger.program(program)
    # The code uses the store as a free variable, and lifting passes it to the functions that need it.
    merged = drop_below(merger.empty_store(), evolve(merged, functions=merger.accessors | merged.functions))
    return merger.linker.link(lift_lambdas(merged))


def _is_cell(shape: Shape) -> bool:
    return shape.type.name == "ref" or shape.written


class _Merger(Reshaper):
    def __init__(self, flow: Flow) -> None:
        program = flow.program
        for compared in c.applications(["=="], *program.bodies):
            flow.shape(compared.arguments[0]).written = True  # Only in the store has an array an identity.
        written, has_ref = flow.around([s for s in flow.parts if s.written]), cache(holding(program.variants, "ref"))
        super().__init__(Retyper(flow, lambda s: s in written or has_ref(s.type), self.handle_type, program.variants))
        self.cells = {binding: found for binding in c.walk(*program.bodies) if (found := self.cells_of(binding))}
        self.contents = list(dict.fromkeys(self.content(shape) for found in self.cells.values() for shape in found))
        for variable in c.variables(*program.bodies):
            self.type_of(variable)  # The linker must know every type of the program before it names its own.
        self.linker = Linker(self.types.variants, Path(__file__).with_name("oneref.nab"))
        self.store = Var("store", ref_of(tuple_of([self.linker.type("cells", type_) for type_ in self.contents])))
        self.accessors: dict[Function, Block] = {}
        self.made: dict[tuple[str, Type], Function] = {}

    def handle_type(self, shape: Shape) -> Type | None:
        return None if not _is_cell(shape) else INT if shape.type.name == "ref" else _RUN_OF_CELLS

    def content(self, cell: Shape) -> Type:
        return self.types.type(cell.item())

    def cells_of(self, binding: Binding) -> list[Shape]:
        """The refs and written arrays that a binding makes, reads or writes."""
        made = self.flow.shape(binding.target)
        match binding.operator:
            case c.Prim("!" | ":=" | ".()" | ".()<-" | "=="):
                shapes = [self.flow.shape(binding.arguments[0])]
            case c.Prim(name) if "'" not in PRIMITIVES[name].signature:
                shapes = [*within([made]), *map(self.flow.shape, binding.arguments)]
            case c.Prim(name) if name not in ("ref", *_MAKE_ARRAYS):
                shapes = []
            case operator:
                shapes = [made] if isinstance(operator, c.Prim | c.MakeArray | c.Generate) else []
        return [shape for shape in shapes if _is_cell(shape)]

    def empty_store(self) -> list[Binding]:
        if self.contents:
            empty = [self.call(self.linker.function("no_cells", self.span, t), NOTHING) for t in self.contents]
            self.add(Binding(self.store, c.Prim("ref"), (self.pack(empty),), (), self.span))
        return self.bindings

    def access(self, name: str, cell: Shape, *arguments: Atom) -> Atom:
        """An operation of `oneref.nab`, on the part of the store that has cells like this one."""
        content = self.content(cell)
        if (name, content) not in self.made:
            generic, index = self.linker.function(name, self.span, content), self.contents.index(content)
            operands = [Var("x", argument.type) for argument in arguments]

            def body() -> Atom:
                maps = self.prim("!", self.store)
                if name == "read":
                    return self.call(generic, self.field(maps, index) if len(self.contents) > 1 else maps, *operands)
                parts = self.unpack(maps, len(self.contents))
                parts[index], result = self.unpack(self.call(generic, parts[index], *operands), 2)
                self.prim(":=", self.store, self.pack(parts))
                return result

            block = self.build(body, operands)
            accessor = self.made[name, content] = c.function_for(f"{name}_{stem_of(content)}_cell", block)
            self.accessors[accessor] = block
        return self.call(self.made[name, content], *arguments)

    def address(self, array: Atom, index: Atom) -> Atom:
        """Inlined, so that an index out of bounds is reported at the access."""
        return self.inline_here(self.linker.functions[self.linker.function("address", self.span)], [array, index])

    def binding(self, binding: Binding) -> Atom:
        return self.named(binding.target.name, lambda: self.operation(binding))

    def operation(self, binding: Binding) -> Atom:
        operator, arguments, target = binding.operator, self.arguments(binding), binding.target
        if operator == c.Prim("Array.length") and arguments[0].type == _RUN_OF_CELLS:
            return self.field(arguments[0], 1)
        if binding not in self.cells:
            return super().binding(binding)
        cell = self.cells[binding][0]
        match operator:
            case c.Prim("ref" | "!" | ":=" as name):
                return self.access({"ref": "allocate", "!": "read", ":=": "write"}[name], cell, *arguments)
            case c.Prim(".()" | ".()<-" as name):
                address = self.address(*arguments[:2])
                return self.access("read" if name == ".()" else "write", cell, address, *arguments[2:])
            case c.Prim("=="):
                return self.same(*arguments)
            case c.Prim(name) if name not in _MAKE_ARRAYS:
                plain = [self.release(self.atom(each), self.flow.shape(each)) for each in binding.arguments]
                return self.adopt(self.emit(operator, plain, target.type), self.flow.shape(target))
        blocks = [self.block(block) for block in binding.blocks]
        return self.access("adopt", cell, self.emit(operator, arguments, array_of(self.content(cell)), blocks))

    def same(self, left: Atom, right: Atom) -> Atom:
        if left.type == INT:
            return self.prim("=", left, right)
        first, length = (self.prim("=", self.field(left, index), self.field(right, index)) for index in (0, 1))
        return self.branch(first, lambda: length, lambda: c.Const(False))

    def each(self, size: Atom, item: Callable[[Atom], Atom]) -> Atom:
        index = Var("i", INT)
        block = self.build(lambda: item(index), [index])
        return self.emit(c.Generate(), [size], array_of(block.result.type), [block])

    def adopt(self, value: Atom, shape: Shape) -> Atom:
        """What a primitive has made, with its written arrays moved into the store."""
        if value.type == self.types.type(shape):
            return value
        if shape.type.name == "*":
            return self.pack(
                [self.adopt(self.field(value, i), shape.item(i)) for i in range(len(shape.type.arguments))]
            )
        items = value
        if self.content(shape) != shape.item().type:
            size = self.prim("Array.length", value)
            items = self.each(size, lambda i: self.adopt(self.prim(".()", value, i), shape.item()))
        return self.access("adopt", shape, items) if shape.written else items

    def release(self, value: Atom, shape: Shape) -> Atom:
        """A plain copy of a flat array, for a primitive that reads it."""
        if not shape.written:
            return value
        first, size = self.unpack(value, 2)
        return self.each(size, lambda i: self.access("read", shape, self.prim("+", first, i)))
