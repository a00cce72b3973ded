"""Unboxing: a variant with one constructor becomes the tuple of its fields.

This is what makes a closure free where only one lambda reaches a call. A record stays, with the names of its fields.
A variable that held such a closure now holds what it captured, and is called after that.
"""

from attrs import evolve

from nablam.lang.core import Atom, Binding, Construct, Match, Program, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.rewrite import Rewriter
from nablam.lang.show.declarations import MANY_CAPTURES, is_written_as_record
from nablam.lang.types import Type, Variant, names_in, substitute, tuple_of

# A name stands for a type of any size. Without a limit, a chain of closures would unfold into a huge tuple type.
LARGEST_UNBOXED = 64


def unbox(program: Program, is_final: bool) -> Program:
    """In the last stage, a closure that captures much stays too."""
    single = {name: variant.mentions() for name, variant in program.variants.items() if _may_go(variant, is_final)}
    unboxed: dict[str, Type] = {}
    captures: dict[str, str] = {}
    for name in [component[0] for component in components(single) if not is_cyclic(component, single)]:
        (only,) = program.variants[name].constructors
        if len(names_in([contents := substitute(tuple_of(only.fields), unboxed)])) <= LARGEST_UNBOXED:
            unboxed[name] = contents
            if only.origin is not NOWHERE and len(only.labels) == 1:
                captures[name] = captures.get(only.fields[0].name, only.labels[0])
    return _Unboxer(unboxed, captures).run(program)


def _may_go(variant: Variant, is_final: bool) -> bool:
    """The user's type goes only if it is plain data, where `pullback` can pass a tuple's adjoint by value."""
    first, *others = variant.constructors
    if others or is_written_as_record(variant) or (is_final and len(first.labels) >= MANY_CAPTURES):
        return False
    return first.place.source.builtin or "ref" not in variant.mentions()


class Substituter(Rewriter):
    """Puts other types in the place of some variants."""

    def __init__(self, replaced: dict[str, Type]) -> None:
        super().__init__()
        self.replaced = replaced
        self.types: dict[Type, Type] = {}

    def run(self, program: Program) -> Program:
        if not self.replaced:
            return program
        variants = {name: v.map_fields(self.type) for name, v in program.variants.items() if name not in self.replaced}
        return evolve(self.program(program), variants=variants)

    def type(self, type_: Type) -> Type:
        if type_ not in self.types:
            self.types[type_] = substitute(type_, self.replaced)
        return self.types[type_]


class _Unboxer(Substituter):
    """`captures` has the name of the capture, for each closure type that has just one."""

    def __init__(self, replaced: dict[str, Type], captures: dict[str, str]) -> None:
        super().__init__(replaced)
        self.captures = captures

    def fresh(self, variable: Var) -> Var:
        self.atoms[variable] = new = Var(self.captures.get(variable.type.name, variable.name), self.type_of(variable))
        return new

    def binding(self, binding: Binding) -> Atom:
        if isinstance(binding.operator, Construct) and binding.target.type.name in self.replaced:
            return self.pack(self.arguments(binding), binding.target.name)
        if isinstance(binding.operator, Match) and binding.arguments[0].type.name in self.replaced:
            (whole,), (case,) = self.arguments(binding), binding.blocks
            if len(case.parameters) == 1:
                return self.inline(case, [whole])
            return self.inline(case, [self.field(whole, i, field.name) for i, field in enumerate(case.parameters)])
        return super().binding(binding)
