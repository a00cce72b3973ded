"""A stage's types as they are printed: constructors with names of their own, in an order that can be read back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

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
    FLOAT,
    Constructor,
    Type,
    Variant,
    Variants,
    names_in,
    tuple_of,
)

MANY_CAPTURES = 5  # From so many on, a closure is printed with their names.
LONGEST_TUPLE_TYPE = 40  # Characters, beyond which it gets a name.
LONGEST_FREQUENT = 26  # The same, for one that four signatures have.

_FLOATS = Type("array", (FLOAT,))
_ACTIVE = (tuple_of([FLOAT, Type("ref", (FLOAT,))]), tuple_of([_FLOATS, _FLOATS]))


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


def declarations(variants: Variants, aliases: Mapping[Type, s.TypeGroup]) -> list[s.Declaration]:
    """Each type after those that it mentions, and last the exceptions that are not built in."""
    exceptions = variants[EXN.name].constructors if EXN.name in variants else ()
    builtin = [(each.name, each.fields) for each in BUILTIN_EXCEPTIONS]
    is_open = [(each.name, each.fields) for each in exceptions[: len(builtin)]] == builtin
    given = {*BUILTIN_VARIANTS, *[EXN.name] * is_open}
    graph = {name: variant.mentions() for name, variant in variants.items() if name not in given}
    # An alias of built-in types alone can come first, and then serves the constructors too.
    early = {
        type_: Type(group.definitions[0].name)
        for type_, group in aliases.items()
        if graph.keys().isdisjoint(names_in([type_]))
    }
    variants = {name: variant.map_fields(partial(abbreviated, aliases=early)) for name, variant in variants.items()}
    groups = [
        s.TypeGroup(
            tuple(
                s.TypeDefinition(name, (), variants[name].constructors, not is_written_as_record(variants[name]))
                for name in component
            ),
            span=_place(variants[component[0]].constructors),
        )
        for component in components(graph)
    ]
    own = exceptions[len(builtin) :] if is_open else ()
    late = [group for type_, group in aliases.items() if type_ not in early]
    return [*map(aliases.__getitem__, early), *groups, *late, *[s.Exceptions(own, span=_place(own))] * bool(own)]


def _place(constructors: Sequence[Constructor]) -> Span:
    """Where the user has declared a type, or else its first lambda."""
    return next((at for each in constructors for at in (each.place, each.origin) if not at.source.builtin), NOWHERE)


def aliases_for(lets: Sequence[s.Let], variants: Variants) -> dict[Type, s.TypeGroup]:
    """A name for each long tuple type that several signatures have."""
    called: dict[Type, Counter[str]] = {}
    spans: dict[Type, list[Span]] = {}
    for binding in [node for node in s.descendants(*lets) if isinstance(node, s.Binding)]:
        if isinstance(function := binding.value, s.Lambda):
            for part in _tuples_in(function.type):
                spans.setdefault(part, []).append(binding.span)
            for parameter in function.parameters:
                if isinstance(parameter, s.Name) and parameter.type.name == "*":
                    called.setdefault(parameter.type, Counter())[parameter.name] += 1
    names, aliases, short = Names({*RESERVED, *variants, *BUILTIN_ARITIES}), {}, dict[Type, Type]()
    for type_ in sorted(spans, key=lambda type_: len(names_in([type_]))):
        written, count = abbreviated(type_, short), len(spans[type_])
        is_long = len(str(written)) > (LONGEST_TUPLE_TYPE if count < 4 else LONGEST_FREQUENT)
        if count > 1 and is_long and (stem := _alias(type_, called.get(type_, Counter()))):
            is_active = (original := _without_adjoints(type_)) != type_ and stem in called.get(original, ())
            short[type_] = Type(names.fresh("active_" * is_active + stem))
            aliases[type_] = s.TypeGroup((s.TypeDefinition(short[type_].name, (), written),), span=spans[type_][0])
    return aliases


def _without_adjoints(type_: Type) -> Type:
    """The type of which this may be the active copy, where a float or an array of them has a partner."""
    if type_ in _ACTIVE:
        return type_.arguments[0]
    return Type(type_.name, tuple(map(_without_adjoints, type_.arguments)))


def _alias(type_: Type, called: Counter[str]) -> str:
    """What most parameters of the type are called. Nested duals have all kinds of names, and so are counted."""
    for name, count in Counter({name: count for name, count in called.items() if len(name) > 2}).most_common(1):
        if 2 * count >= called.total() and name not in ("pair", "tuple", "total"):
            return plain(name)
    leaves = [name for name in names_in([type_]) if name != "*"]
    return f"float{len(leaves)}" if set(leaves) == {"float"} else ""


def abbreviated(type_: Type, aliases: Mapping[Type, Type]) -> Type:
    alias = aliases.get(type_) if type_.name == "*" else None
    return alias or Type(type_.name, tuple([abbreviated(argument, aliases) for argument in type_.arguments]))


def _tuples_in(type_: Type) -> Iterator[Type]:
    pending = [type_]
    while pending:
        pending += (type_ := pending.pop()).arguments
        yield from [type_] * (type_.name == "*")
