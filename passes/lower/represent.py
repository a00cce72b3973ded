"""The types of the core IR, for `anf`: a character is an int, and a mutable field an array of one item.

So a mutable field is data and a place, as an item is, and no later pass knows of either.

    type body = {mutable x : float; tag : char}    becomes    type body = {x : float array; tag : int}
"""

from attrs import evolve

from nablam.lang.types import CHAR, INT, Constructor, Type, Variant, Variants, array_of


class Representation:
    """`declared` are the variants of the syntax tree. They may grow in number."""

    def __init__(self, declared: Variants) -> None:
        self.declared = declared
        self._types: dict[int, tuple[Type, Type]] = {}  # By `id`, which the first of the pair keeps from being reused.
        self._variants: Variants = {}

    def type(self, type_: Type) -> Type:
        if not type_.arguments:
            return INT if type_ == CHAR else type_
        if id(type_) not in self._types:
            self._types[id(type_)] = type_, Type(type_.name, tuple([self.type(part) for part in type_.arguments]))
        return self._types[id(type_)][1]

    def variant(self, name: str) -> Variant:
        if name not in self._variants:
            variant = self.declared[name].map_fields(self.type)
            self._variants[name] = evolve(variant, constructors=tuple(map(_with_cells, variant.constructors)))
        return self._variants[name]

    def variants(self) -> Variants:
        return {name: self.variant(name) for name in self.declared}


def _with_cells(record: Constructor) -> Constructor:
    if not record.mutable:
        return record
    fields = [
        array_of(f) if label in record.mutable else f for label, f in zip(record.labels, record.fields, strict=True)
    ]
    return evolve(record, fields=tuple(fields), mutable=frozenset())
