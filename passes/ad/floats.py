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
from nablam.lang.types import FLOAT, INT, UNIT, Type, Variants, array_of, holding, stem_of
from nablam.passes.lower.link import Linker

Leaf = Callable[[Atom], Atom]
Part = Callable[[Atom, Build], Atom]  # The code for a part of a value, given the code that goes on into it.
Supply = Callable[[], Atom]
FLOATS = array_of(FLOAT)


def _go_on(part: Atom, into: Build) -> Atom:
    return into()


class FloatWalker(Rewriter):
    """A rewriter that can emit such code. What it emits needs `self.linker` linked in."""

    def __init__(self, variants: Variants) -> None:
        super().__init__()
        self.variants = variants
        self.linker = Linker(variants, Path(__file__).with_name("floats.nab"))
        self.owner: Hashable = None  # Each has its own copy of the linked code.
        self.has_float = cache(holding(variants, "float"))
        self.has_array = cache(holding(variants, "array"))

    def map(self, value: Atom, leaf: Leaf, stem: str, row: Part = _go_on) -> Atom:
        """A copy that shares no array with `value`, with `leaf` of each float. `row` is for the other parts."""
        return self.walk(value, lambda t: self.has_float(t) or self.has_array(t), _at_floats(leaf, row), stem, True)

    def visit(self, value: Atom, leaf: Leaf, stem: str, row: Part = _go_on) -> None:
        self.walk(value, self.has_float, _at_floats(leaf, row), stem)

    def copy(self, value: Atom) -> Atom:
        return self.map(value, lambda x: x, "copy") if self.has_array(value.type) else value

    def flatten(self, value: Atom) -> Atom:
        def add(amount: Atom) -> Atom:
            return self.prim(":=", count, self.prim("+", self.prim("!", count), amount))

        def row(part: Atom, into: Build) -> Atom:
            return add(self.prim("Array.length", part)) if part.type == FLOATS else into()

        if value.type == FLOATS:
            return self.copy(value)
        count = self.counter("count")
        self.visit(value, lambda _: add(Const(1)), "count", row)
        floats = self.named("floats", lambda: self.prim("Array.make", self.prim("!", count), Const(0.0)))
        position = self.counter("position")
        self.visit(value, lambda x: self.use("put", floats, position, x), "flatten")
        return floats

    def counter(self, name: str) -> Atom:
        return self.named(name, lambda: self.prim("ref", Const(0)))

    def stock(self, value: Atom) -> Atom:
        """The floats that `value` has now, for `beside`: a tuple where its type fixes their number, else an array."""
        return self.flatten(value) if self._varies(value.type) else value

    def beside(
        self,
        value: Atom,
        stock: Atom,
        mismatch: Mismatch,
        leaf: Callable[[Atom, Atom], Atom],
        stem: str,
        rebuild: bool = True,
    ) -> Atom:
        """`map` or `visit`, where `leaf` also gets the next float of a stock, which must be used up."""
        if value.type == FLOATS:
            self.use("finish", stock, self.prim("Array.length", value), *map(Const, mismatch))
            return self.each_item(value, lambda x, i: leaf(x, self.prim(".()", stock, i)), rebuild)
        with self._supply(stock, mismatch) as take:
            return (self.map if rebuild else self.visit)(value, lambda x: leaf(x, take()), stem) or NOTHING

    def each_item(self, array: Atom, item: Callable[[Atom, Atom], Atom], rebuild: bool) -> Atom:
        index, length = Var("i", INT), self.prim("Array.length", array)
        body = self.build(lambda: _finished(item(self.prim(".()", array, index), index), rebuild), [index])
        if rebuild:
            return self.emit(c.Generate(), [length], array.type, [body])
        return self.emit(c.For(1), [Const(0), self.prim("-", length, Const(1))], UNIT, [body])

    @contextmanager
    def _supply(self, stock: Atom, mismatch: Mismatch) -> Iterator[Supply]:
        if not self._varies(stock.type):
            yield iter(self._fixed_floats(stock)).__next__
            return
        position = self.counter("position")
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

    def parts_of(self, type_: Type) -> Sequence[Type]:
        if variant := self.variants.get(type_.name):
            return [field for tag in range(len(variant.constructors)) for field in variant.fields(type_, tag)]
        return type_.arguments

    def walk(self, root: Atom, matters: Callable[[Type], bool], at: Part, stem: str, rebuild: bool = False) -> Atom:
        """Go through the parts of a value whose type `matters`."""

        def part(value: Atom) -> Atom:
            return at(value, lambda: into(value)) if matters(value.type) and value.type.name != "_tape" else value

        def into(value: Atom) -> Atom:
            if value.type in functions:
                return self.call(functions[value.type], value)
            if value.type.name == "*":
                parts = [part(each) for each in self.unpack(value, len(value.type.arguments))]
                return self.pack(parts) if rebuild else NOTHING
            return self.each_item(value, lambda item, _: part(item), rebuild)

        def variant_body(type_: Type) -> c.Block:
            def case(tag: int, fields: Sequence[Var]) -> Atom:
                parts = [part(field) for field in fields]
                return self.construct(type_, tag, *parts) if rebuild else _finished(parts[-1] if parts else NOTHING)

            value = Var("items" if type_.name == "list" else stem_of(type_), type_)
            return self.build(lambda: self.cases(value, self.variants, case), [value])

        functions = {
            type_: Function(f"{stem}_{stem_of(type_)}", (type_,), type_ if rebuild else UNIT, self.span)
            for type_ in reachable([root.type], self.parts_of)
            if type_.name in self.variants and matters(type_)
        }
        if functions:
            self.emit(c.Define(tuple(functions.values())), (), UNIT, [variant_body(type_) for type_ in functions])
        return part(root)


def _at_floats(leaf: Leaf, row: Part) -> Part:
    return lambda part, into: leaf(part) if part.type == FLOAT else row(part, into)


def _finished(result: Atom, rebuild: bool = False) -> Atom:
    return result if rebuild or result.type == UNIT else NOTHING
