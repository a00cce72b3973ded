"""The code of records, for `anf`. A record is the one constructor of its type, and a mutable field a cell.

{r with y = 2.0}    becomes    match r with {x; _} -> {x; y = 2.0}
"""

from collections.abc import Callable, Iterable

from nablam.lang import core as c
from nablam.lang.core import Atom, Const, Var
from nablam.lang.rewrite import Build, Builder
from nablam.lang.types import Constructor, Type, Variants, array_of
from nablam.passes.lower.represent import Representation

WIDE_RECORD = 24  # Fields.


class RecordBuilder(Builder):
    """`variants` are as the syntax tree declares them."""

    def __init__(self, variants: Variants) -> None:
        super().__init__()
        self.variants, self.types = variants, Representation(variants)
        self._spread: dict[Atom, Atom] = {}  # For a wide record, the tuple of its fields.

    def build(self, body: Build, parameters: Iterable[Var] = ()) -> c.Block:
        known, block = len(self._spread), super().build(body, parameters)
        while len(self._spread) > known:
            self._spread.popitem()
        return block

    def record(self, type_: Type, base: Atom | None, given: dict[str, Atom]) -> Atom:
        """A mutable field gets a new cell, also where it is copied from `base`."""
        declared = self._declared(type_)

        def field(label: str, old: dict[str, Atom]) -> Atom:
            if label not in declared.mutable:
                return given.get(label) or old[label]
            held = given.get(label) or self.prim(".()", old[label], Const(0))
            return self.emit(c.MakeArray(), [held], array_of(held.type), name=label)

        def build(old: dict[str, Atom]) -> Atom:
            return self.construct(type_, 0, *[field(label, old) for label in declared.labels])

        return self._opened(base, build) if base else build({})

    def read(self, record: Atom, label: str) -> Atom:
        field = self._select(record, label)
        return self.prim(".()", field, Const(0)) if label in self._declared(record.type).mutable else field

    def write(self, record: Atom, label: str, value: Atom) -> Atom:
        return self.prim(".()<-", self._select(record, label), Const(0), value)

    def same(self, a: Atom, b: Atom) -> Atom:
        """Two records are the same if a cell of theirs is. As in OCaml, there is only one empty array."""
        if a.type.name in self.variants:
            label = min(self._declared(a.type).mutable)
            return self.prim("==", self._select(a, label), self._select(b, label))
        if a.type.name == "ref":
            return self.prim("==", a, b)
        items = self.prim("+", self.prim("Array.length", a), self.prim("Array.length", b))
        return self.branch(self.prim("=", items, Const(0)), lambda: Const(True), lambda: self.prim("==", a, b))

    def _declared(self, type_: Type) -> Constructor:
        return self.variants[type_.name].constructors[0]

    def _select(self, record: Atom, label: str) -> Atom:
        """A match names every field, so a wide record is opened once for all its uses from here on."""
        if len(labels := self._declared(record.type).labels) <= WIDE_RECORD:
            return self._opened(record, lambda fields: fields[label])
        if record not in self._spread:
            self._spread[record] = self._opened(record, lambda fields: self.pack([*fields.values()]))
        return self.field(self._spread[record], labels.index(label))

    def _opened(self, record: Atom, body: Callable[[dict[str, Atom]], Atom]) -> Atom:
        """What `body` makes of the fields of a record."""
        (held,) = self.types.variant(record.type.name).constructors
        fields = [Var(label, type_) for label, type_ in zip(held.labels, held.fields, strict=True)]
        block = self.build(lambda: body({field.name: field for field in fields}), fields)
        return self.emit(c.Match((0,)), [record], block.result.type, [block])
