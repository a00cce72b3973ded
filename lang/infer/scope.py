"""What names mean at a point in a program: values, types, constructors, the labels of records, and modules."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

from attrs import define, evolve, field, frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.errors import Unbound, too_large
from nablam.lang.infer.unify import LARGEST_TYPE
from nablam.lang.types import (
    BUILTIN_ARITIES,
    BUILTIN_EXCEPTIONS,
    BUILTIN_VARIANTS,
    EXN,
    UNIT,
    Type,
    names_in,
    substitute,
)

Table = Literal["values", "types", "constructors", "labels", "modules", "opened"]


@frozen
class Scheme:
    """One that is `outside` only stands for the library's value of the variable's name, as `map` does after `open`.

    The last `hidden` of its type variables are not in its type, but in the answer types of its shifts.
    """

    variable: Var
    quantified: tuple[str, ...] = ()
    outside: bool = False
    hidden: int = 0


@frozen
class TypeName:
    """A type's name is short for `meaning`. A variant's meaning has a name that is unique in the program."""

    parameters: tuple[str, ...]
    meaning: Type


def _builtin_types() -> dict[str, TypeName]:
    arities = BUILTIN_ARITIES | {EXN.name: 0}
    return {n: TypeName(("'a", "'b")[:k], Type(n, (Type("'a"), Type("'b"))[:k])) for n, k in arities.items()}


def _builtin_constructors() -> dict[str, tuple[str, int]]:
    types = {name: variant.constructors for name, variant in BUILTIN_VARIANTS.items()} | {EXN.name: BUILTIN_EXCEPTIONS}
    return {c.name: (name, tag) for name, constructors in types.items() for tag, c in enumerate(constructors)}


@define
class Module:
    """What a module defines. A label gives the records that have it, the latest last.

    A module of the library defines nothing here. It is the dotted names that start with one of `opened`.
    """

    values: dict[str, Scheme] = field(factory=dict)
    types: dict[str, TypeName] = field(factory=dict)
    constructors: dict[str, tuple[str, int]] = field(factory=dict)
    labels: dict[str, tuple[str, ...]] = field(factory=dict)
    modules: dict[str, "Module"] = field(factory=dict)
    opened: dict[str, bool] = field(factory=dict)


@define
class Scope:
    """The tables of a `Module`, for the current place. The `outer` functions look up the library's names."""

    outer: Callable[[str], Scheme | None]
    values: dict[str, Scheme] = field(factory=dict)
    types: dict[str, TypeName] = field(factory=_builtin_types)
    constructors: dict[str, tuple[str, int]] = field(factory=_builtin_constructors)
    outer_names: Iterable[str] = ()
    outer_type: Callable[[str], TypeName | None] = lambda _: None
    outer_constructor: Callable[[str], tuple[str, int] | None] = lambda _: None
    labels: dict[str, tuple[str, ...]] = field(factory=dict)
    modules: dict[str, Module] = field(factory=dict)
    opened: dict[str, bool] = field(factory=dict)
    # Each definition so far: its table, its name, what it has hidden, and what a module around it would export.
    _log: list[tuple[Table, str, Any, Any]] = field(factory=list, init=False)

    def copy(self) -> "Scope":
        tables: dict[str, Any] = {table: dict(getattr(self, table)) for table in get_args(Table)}
        return evolve(self, **tables)

    def names(self) -> set[str]:
        """The names of values, with those one module down."""
        inner = [f"{name}.{value}" for name, module in self.modules.items() for value in module.values]
        return {*self.values, *inner, *self.outer_names}

    def meaning(self, name: str) -> Scheme | str:
        """A value of the program's or the library's, or else the name that a primitive would have."""
        found, names = self._look_up("values", name)
        if isinstance(found, Scheme) and not found.outside:
            return found
        names = [found.variable.name] if found else names
        return self.outer(names[0]) or names[0]

    def find(self, name: str) -> Scheme | None:
        return found if isinstance(found := self.meaning(name), Scheme) else None

    def find_type(self, name: str) -> TypeName | None:
        found, names = self._look_up("types", name)
        return found or next(filter(None, map(self.outer_type, names)), None)

    def find_constructor(self, name: str) -> tuple[str, int] | None:
        found, names = self._look_up("constructors", name)
        return found or next(filter(None, map(self.outer_constructor, names)), None)

    def find_records(self, label: str) -> tuple[str, ...]:
        return self._look_up("labels", label)[0] or ()

    def find_module(self, path: str, span: Span) -> Module:
        found, names = self._look_up("modules", path)
        if isinstance(found, Module):
            return found
        if (name := names[0]) == "Stdlib":
            return Module()
        names = [other for other in (*self.outer_names, *self.values) if other.startswith(f"{name}.")]
        if not names:
            known = {other.partition(".")[0] for other in self.names() if other[0].isupper()}
            raise Unbound(f"there is no module `{path}`", path, span, known)
        values = {n[len(name) + 1 :]: self.values.get(n) or Scheme(Var(n, UNIT), outside=True) for n in names}
        return Module(values, opened={name: True})

    def _look_up(self, table: Table, name: str) -> tuple[Any, list[str]]:
        """What the program has defined under a name that may have a path, and what it would be called outside."""
        inside: Scope | Module = self
        rest = name
        while rest not in getattr(inside, table):
            head, dot, tail = rest.partition(".")
            if not dot or head not in inside.modules:
                if rest.startswith("Stdlib."):
                    return getattr(Scope(self.outer), table).get(tail), [tail]
                return None, [name, *[f"{path}.{rest}" for path in reversed(inside.opened)]]
            inside, rest = inside.modules[head], tail
        return getattr(inside, table)[rest], []

    def define(self, table: Table, name: str, meaning: Any, exported: bool = True) -> None:
        entries = getattr(self, table)
        self._log.append((table, name, entries.get(name), meaning if exported else None))
        entries[name] = meaning

    def open(self, module: Module, exported: bool) -> None:
        for table in get_args(Table):
            for name, meaning in getattr(module, table).items():
                if table == "labels":
                    meaning = tuple(dict.fromkeys([*meaning[::-1], *self.labels.get(name, ())[::-1]]))[::-1]
                self.define(table, name, meaning, exported)

    @contextmanager
    def nested(self, module: Module | None = None) -> Iterator[None]:
        """Forget at the end what was defined since the start, after putting it into `module`."""
        mark = len(self._log)
        try:
            yield
            for table, name, _, meaning in self._log[mark:] if module else ():
                if meaning:
                    getattr(module, table)[name] = meaning
        finally:
            while len(self._log) > mark:
                table, name, hidden, _ = self._log.pop()
                if hidden:
                    getattr(self, table)[name] = hidden
                else:
                    del getattr(self, table)[name]

    def resolve(self, written: Type, variable: Callable[[str], Type], span: Span) -> Type:
        """The type that an annotation means, with its aliases expanded."""
        if written.is_variable or written.name == "_":
            return variable(written.name)
        arguments = tuple([self.resolve(argument, variable, span) for argument in written.arguments])
        if written.name in ("*", "->"):
            return Type(written.name, arguments)
        if not (named := self.find_type(written.name)):
            raise Unbound(f"there is no type `{written.name}`", written.name, span, self.types)
        if len(named.parameters) != len(arguments):
            count = len(named.parameters)
            message = f"the type `{written.name}` takes {count} argument{'s' * (count != 1)}, not {len(arguments)}"
            raise Error("type", message, span)
        meaning = substitute(named.meaning, dict(zip(named.parameters, arguments, strict=True)))
        if len(names_in([meaning])) > LARGEST_TYPE:
            raise too_large(span)
        return meaning
