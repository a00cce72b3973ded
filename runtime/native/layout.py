"""How values lie in memory: the C declarations for a program's types, and the table of shapes that frees them."""

import re
import unicodedata
from collections.abc import Collection

from nablam.lang import core as c
from nablam.lang.graphs import reachable
from nablam.lang.names import Names
from nablam.lang.types import BOOL, FLOAT, INT, STRING, UNIT, Type, stem_of

_SCALARS = {INT: "Int", FLOAT: "double", BOOL: "Bool", UNIT: "Unit"}


def identifier(name: str) -> str:
    """Only ASCII letters, digits and inner underscores, whatever `name` holds: `θ'` becomes `theta_prime`."""
    spelled = [ch if ch.isascii() else unicodedata.name(ch, "u").split()[-1].lower() for ch in name]
    word = re.sub(r"[^A-Za-z0-9]+", "_", "".join(spelled).replace("'", "_prime")).strip("_")
    return word if word[:1].isalpha() else "t" + word


def declare(c_type: str, name: str) -> str:
    return c_type + name if c_type.endswith("*") else f"{c_type} {name}"


def leaves(type_: Type, path: str = "") -> list[tuple[str, Type]]:
    """The words of a value, each with the fields that lead to it."""
    if type_.name != "*":
        return [(path, type_)]
    return [leaf for i, part in enumerate(type_.arguments) for leaf in leaves(part, f"{path}._{i}")]


class Layout:
    """Each constructor, array type and ref type has a shape: its number in the table, under its struct's name."""

    def __init__(self, program: c.Program, names: Names) -> None:
        self.program, self.names = program, names
        self.c_types = {**_SCALARS, STRING: "String *"}
        self.shapes: dict[tuple[Type, int], str] = {(STRING, 0): "String"}
        self.typedefs: list[str] = []
        self.structs: list[str] = []
        self._releasers: list[str] = []
        self.table = ["{1, true, 0, 0},  // String"]
        self._pointers: dict[Type, list[str]] = {}
        self._within: dict[Type, Collection[Type]] = {}
        self._chains: dict[Type, str] = {}
        types = reachable([variable.type for variable in c.variables(*program.bodies)], self._parts)
        for type_ in types:
            self._name(type_)
        for type_ in types:
            self._lay_out(type_)

    def pointers(self, type_: Type) -> list[str]:
        """The paths to the words of a value that have a count."""
        if type_ not in self._pointers:
            self._pointers[type_] = [path for path, leaf in leaves(type_) if self._is_counted(leaf)]
        return self._pointers[type_]

    def constructors(self, type_: Type) -> list[tuple[Type, ...]]:
        variant = self.program.variants.get(type_.name)
        return [variant.fields(type_, tag) for tag in range(len(variant.constructors))] if variant else []

    def within(self, type_: Type) -> Collection[Type]:
        """The types of all that a value may hold, with its own."""
        if type_ not in self._within:
            self._within[type_] = reachable([type_], self._parts)
        return self._within[type_]

    def releaser(self, type_: Type) -> str:
        """The C function that gives up a count of a value that is no tuple."""
        return self._chains.get(type_, "release")

    def declarations(self) -> list[str]:
        numbers = ", ".join(["STRING_SHAPE", *list(self.shapes.values())[1:]])
        table = ["const Shape shapes[] = {", *["    " + row for row in self.table], "};"]
        limit = '_Static_assert(sizeof shapes / sizeof(Shape) <= ONE, "the program has too many constructors");'
        return [*self.typedefs, *self.structs, "", f"enum {{ {numbers} }};", *table, limit, *self._releasers]

    def _is_counted(self, leaf: Type) -> bool:
        return leaf.name in ("string", "array", "ref") or any(self.constructors(leaf))

    def _parts(self, type_: Type) -> list[Type]:
        return [*type_.arguments, *[field for fields in self.constructors(type_) for field in fields]]

    def _name(self, type_: Type) -> str:
        if type_ not in self.c_types:
            name = self.names.fresh(identifier(stem_of(type_)).title().replace("_", ""))
            if type_.name == "*":
                fields = [declare(self._name(part), f"_{i};") for i, part in enumerate(type_.arguments)]
                self.typedefs.append(f"typedef struct {{ {' '.join(fields)} }} {name};")
            elif type_.name in self.program.variants:
                self.typedefs.append(f"typedef Variant {name};")
            pointer = f"struct {name} *" if type_.name in ("array", "ref") else f"{name} *"
            self.c_types[type_] = name if type_.name == "*" else pointer
        return self.c_types[type_]

    def _lay_out(self, type_: Type) -> None:
        stem = self.c_types[type_].removeprefix("struct ").removesuffix(" *")
        if type_.name in ("array", "ref"):
            self._shape(type_, 0, stem, type_.arguments, ["items[]" if type_.name == "array" else "value"])
        for tag, fields in enumerate(self.constructors(type_)):
            own = self.program.variants[type_.name].constructors[tag].name
            own = identifier({"[]": "Nil", "::": "Cons"}.get(own, own))
            name = self.names.fresh((stem if type_.arguments else "") + own[0].upper() + own[1:])
            self._shape(type_, tag, name, fields, [f"_{i}" for i in range(len(fields))])
            links = [i for i, field in enumerate(fields) if self.pointers(field)]
            if [fields[i] for i in links] == [type_] and sum(map(bool, self.constructors(type_))) == 1:
                self._chains[type_] = self.names.fresh("release_" + name)
                self._releasers.append(f"CHAIN({self._chains[type_]}, {name}, _{links[0]})")

    def _shape(self, type_: Type, tag: int, name: str, fields: tuple[Type, ...], labels: list[str]) -> None:
        self.shapes[type_, tag], is_array = name, type_.name == "array"
        members = [declare(self.c_types[field], label) for field, label in zip(fields, labels, strict=True)]
        if members:
            header = "Header header; Length length;" if is_array else "Header header;"
            self.structs.append(f"struct {name} {{ {header} {'; '.join(members)}; }};")
        words = [INT] * (not is_array) + [leaf for field in fields for _, leaf in leaves(field)]
        counted = [str(i) for i, word in enumerate(words) if self._is_counted(word)]
        pointers = f"(const int[]){{{', '.join(counted)}}}" if counted else "0"
        self.table.append(f"{{{8 * len(words)}, {str(is_array).lower()}, {len(counted)}, {pointers}}},  // {name}")
