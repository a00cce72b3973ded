"""The types that a printed stage spells out, for its reader and so that it reads back as the same program."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from attrs import evolve

from nablam.lang.diagnostics import NOWHERE
from nablam.lang.parse import syntax as s
from nablam.lang.show.declarations import abbreviated
from nablam.lang.types import Type, Variants, holding, uncurry


def annotated(lets: Sequence[s.Let], variants: Variants, aliases: Mapping[Type, Type]) -> list[s.Let]:
    """With the types of parameters and results written out, and of constructors whose name is not theirs alone.

    Where records share a label, the known type chooses. So all that makes such a record has its type written too.
    """
    constructors = [(name, each) for name, variant in variants.items() for each in variant.constructors]
    owners = Counter(word for _, each in constructors for word in (each.name, *each.labels))
    unclear = [
        name for name, each in constructors if variants[name].is_record and max(owners[w] for w in each.labels) > 1
    ]
    is_unclear = holding(variants, *unclear)

    short = partial(abbreviated, aliases=aliases)

    def typed(term: s.Term) -> s.Term:
        return term if isinstance(term, s.Literal | s.Annotated) else s.Annotated(term, short(term.type))

    def annotate(node: s.Node) -> s.Node:
        match node := s.map_children(node, annotate):
            case s.Construct(name) if owners[name] > 1:
                return typed(node)
            case s.Record() if node.type.name in unclear and node.span is not NOWHERE:
                return typed(node)
            case s.List(()) | s.Array(()) | s.Construct("None") | s.Apply(s.Name("failwith" | "raise")) if (
                unclear and node.span is not NOWHERE and is_unclear(node.type)
            ):
                return typed(node)
            case s.Binding(pattern) if unclear and any(isinstance(part, s.Record) for part in s.descendants(pattern)):
                return (
                    evolve(node, pattern=s.Annotated(pattern, short(node.value.type)))
                    if is_unclear(node.value.type)
                    else node
                )
            case s.Lambda(parameters):
                return evolve(node, parameters=tuple(map(typed, parameters)))
            case s.Binding(s.Name(), s.Lambda(_, body) as function):
                _, result = uncurry(function.type, len(function.parameters))
                return evolve(node, value=evolve(function, body=s.Annotated(s.unannotated(body), short(result))))
        return node

    return [s.map_children(let, annotate) for let in lets]
