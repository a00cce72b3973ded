"""A stage's types as they are printed: constructors with names of their own, in an order that can be read back."""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.graphs import components
from nablam.lang.names import RESERVED, Names, plain
from nablam.lang.parse import syntax as s
from nablam.lang.types import (
    BUILTIN_ARITIES,
    BUILTIN_EXCEPTIONS,
    BUILTIN_VARIANTS,
    EXN,
    Constructor,
    Type,
    Variant,
    Variants,
)

MANY_CAPTURES = 5  # From so many on, a closure is printed with their names.
LONGEST_TUPLE_TYPE = 40  # Characters, beyond which it gets a name.


def as_printed(variants: Variants) -> Variants:
    """No two constructors have one name, and a closure has labels only if it captures much."""
    names = Names({constructor.name for variant in BUILTIN_VARIANTS.values() for constructor in variant.constructors})

    def printed(constructor: Constructor) -> Constructor:
        few = constructor.origin is not NOWHERE and len(constructor.fields) < MANY_CAPTURES
        own = Names(RESERVED)
        labels = () if few else tuple([own.fresh(plain(label)) for label in constructor.labels])
        return evolve(constructor, name=names.fresh(constructor.name.replace(".", "")), labels=labels)

    first = sorted(variants, key=lambda name: name != EXN.name)  # The built-in exceptions keep their names.
    renamed = {
        name: BUILTIN_VARIANTS.get(name)
        or evolve(variants[name], constructors=tuple(map(printed, variants[name].constructors)))
        for name in first
    }
    return {name: renamed[name] for name in variants}


def is_written_as_record(variant: Variant) -> bool:
    """A lone closure with labels keeps its constructor, which says what lambda it stands for."""
    return variant.is_record and variant.constructors[0].origin is NOWHERE


def declarations(variants: Variants) -> list[s.Declaration]:
    """Each type after those that it mentions, and last the exceptions that are not built in."""
    exceptions = variants[EXN.name].constructors if EXN.name in variants else ()
    builtin = [(each.name, each.fields) for each in BUILTIN_EXCEPTIONS]
    is_open = [(each.name, each.fields) for each in exceptions[: len(builtin)]] == builtin
    given = {*BUILTIN_VARIANTS, *[EXN.name] * is_open}
    graph = {name: variant.mentions() for name, variant in variants.items() if name not in given}
    groups = [
        s.TypeGroup(
            tuple(
                s.TypeDefinition(name, (), variants[name].constructors, not is_written_as_record(variants[name]))
                for name in component
            )
        )
        for component in components(graph)
    ]
    own = exceptions[len(builtin) :] if is_open else ()
    return [*groups, *[s.Exceptions(own)] * bool(own)]


def aliases_for(lets: Sequence[s.Let], variants: Variants) -> dict[Type, s.TypeGroup]:
    """A name for each long tuple type that several parameters have, after what they are mostly called."""
    stems: dict[Type, Counter[str]] = {}
    spans: dict[Type, Span] = {}
    for binding in (node for node in s.descendants(*lets) if isinstance(node, s.Binding)):
        for parameter in binding.value.parameters if isinstance(binding.value, s.Lambda) else ():
            if isinstance(parameter, s.Name) and parameter.type.name == "*":
                stems.setdefault(parameter.type, Counter())[parameter.name] += 1
                spans.setdefault(parameter.type, binding.span)
    names, aliases = Names({*RESERVED, *variants, *BUILTIN_ARITIES}), {}
    for type_, counts in stems.items():
        if counts.total() > 1 and len(str(type_)) > LONGEST_TUPLE_TYPE:
            words = [stem for stem, _ in counts.most_common() if len(stem) > 2]
            definition = s.TypeDefinition(names.fresh(words[0] if words else "tuple"), (), type_)
            aliases[type_] = s.TypeGroup((definition,), span=spans[type_])
    return aliases
