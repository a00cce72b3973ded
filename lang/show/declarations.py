"""A stage's types as they are printed: constructors with names of their own, in an order that can be read back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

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
    names_in,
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
    """A name for each long tuple type that several signatures have, after what its values are mostly called."""
    stems: dict[Type, Counter[str]] = {}
    spans: dict[Type, list[Span]] = {}
    for node in s.descendants(*lets):
        if isinstance(node, s.Name) and node.type.name == "*" and node.binder and _is_telling(node.binder.name):
            stems.setdefault(node.type, Counter())[node.binder.name.removesuffix("_now")] += 1
        elif isinstance(node, s.Binding) and isinstance(node.value, s.Lambda):
            for part in _tuples_in(node.value.type):
                spans.setdefault(part, []).append(node.span)
    names, aliases, short = Names({*RESERVED, *variants, *BUILTIN_ARITIES}), {}, dict[Type, Type]()
    for type_ in sorted(spans, key=lambda type_: len(names_in([type_]))):
        written = abbreviated(type_, short)
        if (
            type_ in stems
            and len(str(written)) > (LONGEST_TUPLE_TYPE if len(spans[type_]) < 5 else 26)
            and len(spans[type_]) > 1
        ):
            short[type_] = Type(names.fresh(plain(stems[type_].most_common(1)[0][0])))
            aliases[type_] = s.TypeGroup((s.TypeDefinition(short[type_].name, (), written),), span=spans[type_][0])
    return aliases


def abbreviated(type_: Type, aliases: Mapping[Type, Type]) -> Type:
    alias = aliases.get(type_) if type_.name == "*" else None
    return alias or Type(type_.name, tuple([abbreviated(argument, aliases) for argument in type_.arguments]))


def _tuples_in(type_: Type) -> Iterator[Type]:
    pending = [type_]
    while pending:
        pending += (type_ := pending.pop()).arguments
        yield from [type_] * (type_.name == "*")


def _is_telling(name: str) -> bool:
    return len(name) > 2 and name not in ("pair", "tuple", "first", "second") and not name.startswith("d_")
