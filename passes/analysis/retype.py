"""Rewriting by the flow analysis: a pass says what some shapes become, and the types around them follow."""

from collections.abc import Callable, Hashable, Sequence

from attrs import evolve

from nablam.lang.core import Block, Function, Program, Var
from nablam.lang.names import Names
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import BUILTIN_VARIANTS, CONS, Type, Variant, Variants, substitute
from nablam.passes.analysis.flow import Flow, Shape


class Retyper:
    """The types that shapes stand for, once a pass has changed some of their leaves.

    `changed` says whether anything in a shape changes, and `leaf` gives the new type of a leaf, or None for any
    other shape. A variant that changes gets a declaration for each of its shapes, with `prefix` before its names.
    """

    def __init__(
        self,
        flow: Flow,
        changed: Callable[[Shape], bool],
        leaf: Callable[[Shape], Type | None],
        taken: Variants,
        prefix: str = "",
    ) -> None:
        self.flow, self.changed, self.leaf, self.prefix = flow, changed, leaf, prefix
        self.variants = dict(taken)
        self.names = Names(self.variants)
        self._types: dict[Shape, Type] = {}
        self._untouched: dict[Type, Shape] = {}

    def type(self, shape: Shape) -> Type:
        shape = shape.root
        if shape not in self._types:
            self._types[shape] = (self.leaf(shape) or self._compound(shape)) if self.changed(shape) else shape.type
        return self._types[shape]

    def part(self, shape: Shape, key: Hashable, type_: Type) -> Type:
        """A part that the program never touches has one shape for all of its type, or the unfolding would not end."""
        if type_ == shape.type:
            return self.type(shape)
        return self.type(shape.parts.get(key) or self._untouched.setdefault(type_, Shape(type_)))

    def _compound(self, shape: Shape) -> Type:
        name, arguments = shape.type
        if arguments:
            keys: Sequence[Hashable] = [(CONS, 0)] if name in BUILTIN_VARIANTS else range(len(arguments))
            return Type(name, tuple([self.part(shape, key, t) for key, t in zip(keys, arguments, strict=True)]))
        self._types[shape] = new = Type(self.names.fresh(f"{self.prefix}_{name}" if self.prefix else name))
        constructors = [
            evolve(
                old,
                name=self.prefix.capitalize() + old.name,
                fields=tuple([self.part(shape, (tag, i), t) for i, t in enumerate(old.fields)]),
            )
            for tag, old in enumerate(self.flow.program.variants[name].constructors)
        ]
        self.variants[new.name] = Variant(tuple(constructors))
        return new


def renamed_type(program: Program, old: str, new: str) -> Program:
    """The variant `old` takes the name `new`, and the place of any that has it."""

    class Renamer(Rewriter):
        def type(self, type_: Type) -> Type:
            return substitute(type_, {old: Type(new)})

    variants = program.variants | {new: program.variants[old]}
    renamer = Renamer()
    kept = {name: variant.map_fields(renamer.type) for name, variant in variants.items() if name != old}
    return evolve(renamer.program(program), variants=kept)


class Reshaper(Rewriter):
    """Copies code, and gives each variable and each result the type of its shape."""

    def __init__(self, types: Retyper) -> None:
        super().__init__()
        self.types, self.flow = types, types.flow

    def type_of(self, variable: Var) -> Type:
        return self.types.type(self.flow.shape(variable))

    def signature(self, function: Function, body: Block) -> Function:
        return evolve(super().signature(function, body), result=self.types.type(self.flow.result(function)))

    def program(self, program: Program) -> Program:
        return evolve(super().program(program), variants=self.types.variants)
