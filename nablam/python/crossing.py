"""The Nablam code that takes a value from Python and gives one back, in the format of `values.py`."""

from collections.abc import Callable

from nablam.frontends.terms import NOTHING, block, call, fun, let, pack
from nablam.lang.names import Names
from nablam.lang.parse import syntax as s
from nablam.lang.types import FLOAT, INT, Type, Variants, stem_of

Y = s.Name("y")


def numbers_in(type_: Type) -> tuple[Type | None, int]:
    """For arrays of ints or floats, which those are, and how many arrays are around them."""
    rank = 0
    while type_.name == "array":
        type_, rank = type_.arguments[0], rank + 1
    return type_ if rank and type_ in (INT, FLOAT) else None, rank


def _rows(depth: int, each: Callable[[s.Term], s.Term]) -> s.Term:
    """`each` for all that is `depth` arrays down in y."""
    return call("Array.iter", fun([Y], _rows(depth - 1, each)), Y) if depth else each(Y)


def _length(array: s.Term) -> s.Term:
    return call("_give_int", call("Array.length", array))


class Crossing:
    """It writes a function for each declared type, into `definitions`."""

    def __init__(self, variants: Variants) -> None:
        self.variants, self.names = variants, Names()
        self.functions: dict[tuple[str, Type], s.Name] = {}
        self.definitions: list[s.Binding] = []

    def take(self, type_: Type) -> s.Term:
        count = call("_take_int")
        match type_:
            case ("int" | "float" | "string", _):
                return call(f"_take_{type_.name}")
            case ("bool", _):
                return call("=", count, s.Literal(1))
            case ("char", _):
                return call("Char.unsafe_chr", count)
            case ("unit", _):
                return NOTHING
            case ("*", parts):
                return pack([*map(self.take, parts)])
            case ("list", (item,)):
                return call("Array.to_list", self.take(Type("array", (item,))))
            case ("array", (item,)) if item in (INT, FLOAT):
                return call(f"_take_{item.name}s", count)
            case ("array", (item,)):
                return s.Comprehension(s.Wildcard(), count, self.take(item))
        return call(self.function("take", type_))

    def give(self, value: s.Term, type_: Type) -> s.Term:
        number, rank = numbers_in(type_)
        match type_:
            case ("int" | "float" | "string", _):
                return call(f"_give_{type_.name}", value)
            case ("bool", _):
                return call("_give_int", s.If(value, s.Literal(1), s.Literal(0)))
            case ("char", _):
                return call("_give_int", call("Char.code", value))
            case ("unit", _):
                return value
            case ("*", parts):
                return block([let(pack(_fields(parts)), value)], self.give_fields([], parts))
            case _ if number:
                lengths = [_rows(depth, _length) for depth in range(rank)]
                return block([let(Y, value), *lengths], _rows(rank - 1, lambda row: call(f"_give_{number.name}s", row)))
            case ("list" | "array", (item,)):
                module = type_.name.title()
                length = call("_give_int", call(f"{module}.length", Y))
                return block([let(Y, value), length], call(f"{module}.iter", fun([Y], self.give(Y, item)), Y))
        return call(self.function("give", type_), value)

    def give_fields(self, first: list[s.Term], types: tuple[Type, ...]) -> s.Term:
        steps = [*first, *map(self.give, _fields(types), types)]
        return block(steps[:-1], steps[-1])

    def function(self, verb: str, type_: Type) -> s.Name:
        if (verb, type_) not in self.functions:
            name = self.functions[verb, type_] = s.Name(self.names.fresh(f"{verb}_{stem_of(type_)}"))
            self.definitions.append(s.Binding(name, self._taker(type_) if verb == "take" else self._giver(type_)))
        return self.functions[verb, type_]

    def _made(self, type_: Type, tag: int, fields: list[s.Term]) -> s.Term:
        """A value, or the pattern for it."""
        variant = self.variants[type_.name]
        if variant.is_record:
            return s.Record(variant.constructors[0].labels, tuple(fields))
        return s.Construct(variant.constructors[tag].name, pack(fields) if fields else None)

    def _taker(self, type_: Type) -> s.Term:
        variant = self.variants[type_.name]
        tags = range(len(variant.constructors))
        made = [self._made(type_, tag, [*map(self.take, variant.fields(type_, tag))]) for tag in tags]
        cases = [s.Case(s.Literal(tag) if tag < tags[-1] else s.Wildcard(), None, made[tag]) for tag in tags]
        return fun([], s.Annotated(s.Match(call("_take_int"), tuple(cases)), type_))

    def _giver(self, type_: Type) -> s.Term:
        variant, cases = self.variants[type_.name], []
        for tag in range(len(variant.constructors)):
            fields = variant.fields(type_, tag)
            steps = self.give_fields([call("_give_int", s.Literal(tag))], fields)
            cases.append(s.Case(self._made(type_, tag, _fields(fields)), None, steps))
        return fun([s.Annotated(Y, type_)], s.Match(Y, tuple(cases)))


def _fields(types: tuple[Type, ...]) -> list[s.Term]:
    return [s.Name(f"y{index + 1}") for index in range(len(types))]
