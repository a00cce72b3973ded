"""Records as tuples: a variant with one constructor needs no tag and no object, unless it holds itself or is wide.

match p with { x; y } -> x * y    becomes    let (x, y) = p in x * y
"""

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Program
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import Type, names_in, tuple_of
from nablam.runtime.native.layout import leaves

WIDEST = 32  # Words, which every call and assignment would copy.


def as_tuples(program: Program) -> Program:
    flattener, variants = _Flattener(), program.variants
    held = {
        name: [field for case in variant.constructors for field in case.fields] for name, variant in variants.items()
    }
    graph = {name: [other for other in names_in(fields) if other in variants] for name, fields in held.items()}
    for component in components(graph):
        name = component[0]
        if len(variants[name].constructors) == 1 and not is_cyclic(component, graph):
            flat = tuple_of([flattener.type(field) for field in held[name]])
            if len(leaves(flat)) <= WIDEST and not variants[name].parameters:
                flattener.flat[name] = flat
    if not flattener.flat:
        return program
    kept = {}
    for name, variant in variants.items():
        cases = [evolve(case, fields=tuple(map(flattener.type, case.fields))) for case in variant.constructors]
        kept[name] = evolve(variant, constructors=tuple(cases))
    return evolve(flattener.program(program), variants=kept)


class _Flattener(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.flat: dict[str, Type] = {}

    def type(self, type_: Type) -> Type:
        return self.flat.get(type_.name) or Type(type_.name, tuple(map(self.type, type_.arguments)))

    def binding(self, binding: Binding) -> Atom:
        arguments = self.arguments(binding)
        if isinstance(binding.operator, c.Construct) and binding.target.type.name in self.flat:
            return self.pack(arguments, binding.target.name)
        if isinstance(binding.operator, c.Match) and binding.arguments[0].type.name in self.flat:
            case, whole = binding.blocks[0], arguments[0]
            fields = [self.field(whole, k, p.name) for k, p in enumerate(case.parameters) if len(case.parameters) > 1]
            return self.inline(case, fields or arguments[: len(case.parameters)])
        return super().binding(binding)
