"""Types and the declarations of variants. One representation serves inference and the core IR."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve, field, frozen

from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.graphs import reachable, reaching


class Type(NamedTuple):
    """A type name applied to arguments. Tuples are named `*`, functions `->`, and variables `'a`."""

    name: str
    arguments: tuple["Type", ...] = ()

    @property
    def is_variable(self) -> bool:
        return self.name[0] == "'"

    def __repr__(self) -> str:
        return show_type(self)


INT, FLOAT, BOOL, STRING, UNIT = (Type(name) for name in ("int", "float", "bool", "string", "unit"))
SCALARS = frozenset({INT, FLOAT, BOOL, STRING, UNIT})
CHAR = Type("char")  # From `anf` on, a character is an int.
EXN = Type("exn")  # A variant, which each `exception` extends.
BUILTIN_ARITIES = {type_.name: 0 for type_ in (*SCALARS, CHAR)} | {
    "list": 1,
    "option": 1,
    "array": 1,
    "ref": 1,
    "_tape": 2,
}


def tuple_of(items: Sequence[Type]) -> Type:
    """The product of any number of types: `unit` for none, the type itself for one."""
    return Type("*", tuple(items)) if len(items) > 1 else items[0] if items else UNIT


def list_of(item: Type) -> Type:
    return Type("list", (item,))


def array_of(item: Type) -> Type:
    return Type("array", (item,))


def ref_of(item: Type) -> Type:
    return Type("ref", (item,))


def arrow(parameters: Sequence[Type], result: Type) -> Type:
    for parameter in reversed(parameters):
        result = Type("->", (parameter, result))
    return result


def uncurry(type_: Type, count: int | None = None) -> tuple[list[Type], Type]:
    """The first `count` parameters of a function type, or all of them, and what is left."""
    parameters: list[Type] = []
    while type_.name == "->" and len(parameters) != count:
        parameters.append(type_.arguments[0])
        type_ = type_.arguments[1]
    return parameters, type_


def substitute(type_: Type, bindings: Mapping[str, Type]) -> Type:
    if not type_.arguments:
        return bindings.get(type_.name, type_)
    return Type(type_.name, tuple([substitute(argument, bindings) for argument in type_.arguments]))


def match_type(pattern: Type, type_: Type, bindings: dict[str, Type]) -> bool:
    """Whether `type_` is an instance of `pattern`. Adds what the variables stand for to `bindings`."""
    if pattern.is_variable:
        return bindings.setdefault(pattern.name, type_) == type_
    return (
        pattern.name == type_.name
        and len(pattern.arguments) == len(type_.arguments)
        and all(match_type(p, t, bindings) for p, t in zip(pattern.arguments, type_.arguments, strict=True))
    )


def names_in(types: Iterable[Type]) -> list[str]:
    """Every name that the types mention, in reading order, without looking into declarations."""
    names, pending = [], list(types)[::-1]
    while pending:
        type_ = pending.pop()
        names.append(type_.name)
        pending += type_.arguments[::-1]
    return names


def show_type(type_: Type, level: int = 0) -> str:
    """Source syntax. `level` is 0 anywhere, 1 left of an arrow, and 2 inside a tuple or before a type name."""
    name, arguments = type_
    if name == "->":
        text = f"{show_type(arguments[0], 1)} -> {show_type(arguments[1])}"
        return f"({text})" if level > 0 else text
    if name == "*":
        text = " * ".join([show_type(argument, 2) for argument in arguments])
        return f"({text})" if level > 1 else text
    if len(arguments) > 1:
        return f"({', '.join([show_type(argument) for argument in arguments])}) {name}"
    return f"{show_type(arguments[0], 2)} {name}" if arguments else name


def stem_of(type_: Type) -> str:
    """A short identifier that recalls a type: `float_list`, `int_bool_pair`."""
    own = {"*": "pair" if len(type_.arguments) == 2 else "tuple", "->": "fn"}.get(type_.name, type_.name)
    stem = "_".join([*[stem_of(argument) for argument in type_.arguments[:4]], own])
    return stem if len(stem) <= 24 else own


@frozen
class Constructor:
    """`Node of tree * tree` has two fields. `origin` is the lambda that it stands for, if it stands for one.

    Either all the fields have `labels` or none has. From `anf` on none is `mutable`: it is an array of one item.
    """

    name: str
    fields: tuple[Type, ...] = ()
    origin: Span = NOWHERE
    labels: tuple[str, ...] = ()
    mutable: frozenset[str] = frozenset()
    place: Span = field(default=NOWHERE, eq=False)  # Where its type or exception is declared.


@frozen
class Variant:
    """A declared type. A constructor's position in it is its tag."""

    constructors: tuple[Constructor, ...]
    parameters: tuple[str, ...] = ()

    @property
    def is_record(self) -> bool:
        """A record is the one constructor of its type, with labels. The constructor's name is never shown."""
        return len(self.constructors) == 1 and bool(self.constructors[0].labels)

    @property
    def is_extensible(self) -> bool:
        """Whether this is `exn` as the source has it, so that a later `exception` may add to it."""
        return self.constructors[: len(BUILTIN_EXCEPTIONS)] == BUILTIN_EXCEPTIONS

    def fields(self, type_: Type, tag: int) -> tuple[Type, ...]:
        """The types of a constructor's fields, in the instance `type_` of this variant."""
        fields = self.constructors[tag].fields
        if not self.parameters:
            return fields
        bindings = dict(zip(self.parameters, type_.arguments, strict=True))
        return tuple([substitute(each, bindings) for each in fields])

    def mentions(self) -> list[str]:
        return names_in(each for constructor in self.constructors for each in constructor.fields)

    def map_fields(self, change: Callable[[Type], Type]) -> "Variant":
        changed = [evolve(c, fields=tuple([change(f) for f in c.fields])) for c in self.constructors]
        return Variant(tuple(changed), self.parameters)


Variants = dict[str, Variant]

_A = Type("'a")
NIL, CONS = 0, 1
BUILTIN_VARIANTS: Mapping[str, Variant] = {
    "list": Variant((Constructor("[]"), Constructor("::", (_A, list_of(_A)))), ("'a",)),
    "option": Variant((Constructor("None"), Constructor("Some", (_A,))), ("'a",)),
}
_PLACE = tuple_of([STRING, INT, INT])
BUILTIN_EXCEPTIONS = (
    *[Constructor(name, (STRING,)) for name in ("Failure", "Invalid_argument")],
    *[Constructor(name) for name in ("Not_found", "Division_by_zero", "Exit", "End_of_file")],
    Constructor("Sys_error", (STRING,)),
    *[Constructor(name, (_PLACE,)) for name in ("Assert_failure", "Match_failure")],
    *[Constructor(name) for name in ("Stack_overflow", "Out_of_memory")],
)


def holding(variants: Variants, *names: str) -> Callable[[Type], bool]:
    """A test of whether a type has one of `names` anywhere inside, declarations included."""
    found = reaching(names, {name: variant.mentions() for name, variant in variants.items()})
    return lambda type_: any(name in found for name in names_in([type_]))


def used_variants(variants: Variants, types: Iterable[Type]) -> Variants:
    """The declarations that `types` need, and the built-in ones."""
    used = reachable(names_in(types), lambda name: variants[name].mentions() if name in variants else ())
    return {name: variant for name, variant in variants.items() if name in used or name in BUILTIN_VARIANTS}
