"""Code that goes through the floats of a value, left to right, written for the value's type."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Const, Function, Var
from nablam.lang.graphs import reachable
from nablam.lang.messages import Mismatch
from nablam.lang.rewrite import Build, Rewriter
from nablam.lang.types import FLOAT, INT, UNIT, Type, Variants, holding, stem_of
from nablam.passes.lower.link import Linker

Leaf = Callable[[Atom], Atom]
Row = Callable[[Atom, Build], Atom]  # Given an array of floats, and the code that makes its copy.
Supply = Callable[[], Atom]


def _as_it_is(floats: Atom, copy: Build) -> Atom:
    return copy()


class FloatWalker(Rewriter):
    """A rewriter that can emit such code. What it emits needs `self.linker` linked in."""

    def __init__(self, variants: Variants) -> None:
        super().__init__()
        self.variants = variants
        self.linker = Linker(variants, Path(__file__).with_name("floats.nab"))
        self.owner: Hashable = None  # Each has its own copy of the linked code.
        self.has_float = cache(holding(variants, "float"))
        self.has_array = cache(holding(variants, "array"))

    def map(self, value: Atom, leaf: Leaf, stem: str, row: Row = _as_it_is) -> Atom:
        """A copy of `value` that shares no array with it, and has `leaf` of each float."""
        return self._walk(value, leaf, stem, rebuild=True, row=row)

    def visit(self, value: Atom, leaf: Leaf, stem: str) -> None:
        self._walk(value, leaf, stem, rebuild=False)

    def copy(self, value: Atom) -> Atom:
        return self.map(value, lambda x: x, "copy") if self.has_array(value.type) else value

    def flatten(self, value: Atom) -> Atom:
        count = self.prim("ref", Const(0))
        self.visit(value, lambda _: self.prim(":=", count, self.prim("+", self.prim("!", count), Const(1))), "count")
        floats, position = self.prim("Array.make", self.prim("!", count), Const(0.0)), self.prim("ref", Const(0))
        self.visit(value, lambda x: self.use("put", floats, position, x), "flatten")
        return floats

    def stock(self, value: Atom) -> Atom:
        """The floats that `value` has now, for `supply`: a tuple where its type fixes their number, else an array."""
        return self.flatten(value) if self._varies(value.type) else value

    @contextmanager
    def supply(self, stock: Atom, mismatch: Mismatch) -> Iterator[Supply]:
        """The floats of a stock one by one, which must be used up."""
        if not self._varies(stock.type):
            yield iter(self._fixed_floats(stock)).__next__
            return
        position = self.prim("ref", Const(0))
        yield lambda: self.use("take", stock, position)
        self.use("finish", stock, self.prim("!", position), *map(Const, mismatch))

    def use(self, name: str, *arguments: Atom) -> Atom:
        return self.call(self.linker.function(name, self.span, copy=(self.owner, self.span)), *arguments)

    def _fixed_floats(self, value: Atom) -> list[Atom]:
        if value.type.name == "*":
            return [x for part in self.unpack(value, len(value.type.arguments)) for x in self._fixed_floats(part)]
        return [value] if value.type == FLOAT else []

    def _varies(self, type_: Type) -> bool:
        return (
            any(map(self._varies, type_.arguments)) if type_.name == "*" else type_ != FLOAT and self.has_float(type_)
        )

    def _parts(self, type_: Type) -> Sequence[Type]:
        if variant := self.variants.get(type_.name):
            return [field for tag in range(len(variant.constructors)) for field in variant.fields(type_, tag)]
        return type_.arguments

    def _walk(self, root: Atom, leaf: Leaf, stem: str, rebuild: bool, row: Row = _as_it_is) -> Atom:
        def matters(type_: Type) -> bool:
            return self.has_float(type_) or (rebuild and self.has_array(type_))

        def walk(value: Atom) -> Atom:
            type_ = value.type
            if type_ == FLOAT or not matters(type_):
                return leaf(value) if type_ == FLOAT else value
            if type_ in functions:
                return self.call(functions[type_], value)
            if type_.name == "*":
                parts = [walk(part) for part in self.unpack(value, len(type_.arguments))]
                return self.pack(parts) if rebuild else NOTHING
            return row(value, lambda: items(value)) if type_.arguments == (FLOAT,) else items(value)

        def items(value: Atom) -> Atom:
            index, length = Var("i", INT), self.prim("Array.length", value)
            body = self.build(lambda: finish(walk(self.prim(".()", value, index))), [index])
            if rebuild:
                return self.emit(c.Generate(), [length], value.type, [body])
            return self.emit(c.For(1), [Const(0), self.prim("-", length, Const(1))], UNIT, [body])

        def finish(result: Atom) -> Atom:
            return result if rebuild or result.type == UNIT else NOTHING

        def variant_body(type_: Type) -> c.Block:
            def case(tag: int, fields: Sequence[Var]) -> Atom:
                parts = [walk(field) for field in fields]
                return self.construct(type_, tag, *parts) if rebuild else finish(parts[-1] if parts else NOTHING)

            value = Var("x", type_)
            return self.build(lambda: self.cases(value, self.variants, case), [value])

        functions = {
            type_: Function(f"{stem}_{stem_of(type_)}", (type_,), type_ if rebuild else UNIT, self.span)
            for type_ in reachable([root.type], self._parts)
            if type_.name in self.variants and matters(type_)
        }
        if functions:
            self.emit(c.Define(tuple(functions.values())), (), UNIT, [variant_body(type_) for type_ in functions])
        return walk(root)
