"""What names mean at a point in a program: values, constructors and types, and the declaration of new types."""

from collections import ChainMap
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from attrs import define, evolve, field, frozen

from nablam.lang import syntax as s
from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.graphs import components
from nablam.lang.names import Names
from nablam.lang.type_errors import Unbound, too_large
from nablam.lang.types import (
    BUILTIN_ARITIES,
    BUILTIN_VARIANTS,
    Constructor,
    Type,
    Variant,
    Variants,
    names_in,
    substitute,
)
from nablam.lang.unify import LARGEST_TYPE


@frozen
class Scheme:
    variable: Var
    quantified: tuple[str, ...] = ()


@frozen
class TypeName:
    """A type's name is short for `meaning`. A variant's meaning has a name that is unique in the program."""

    parameters: tuple[str, ...]
    meaning: Type


def _builtin_types() -> dict[str, TypeName]:
    return {n: TypeName(("'a",) * k, Type(n, (Type("'a"),) * k)) for n, k in BUILTIN_ARITIES.items()}


def _builtin_constructors() -> dict[str, tuple[str, int]]:
    return {c.name: (n, tag) for n, variant in BUILTIN_VARIANTS.items() for tag, c in enumerate(variant.constructors)}


@define
class Scope:
    """`outer` looks up the values that this scope does not define: the library's. `outer_names` lists them."""

    outer: Callable[[str], Scheme | None]
    values: dict[str, Scheme] = field(factory=dict)
    types: dict[str, TypeName] = field(factory=_builtin_types)
    constructors: dict[str, tuple[str, int]] = field(factory=_builtin_constructors)
    outer_names: Iterable[str] = ()
    _hidden: list[tuple[str, Scheme | None]] = field(factory=list, init=False)

    def copy(self) -> "Scope":
        return evolve(self, values=dict(self.values), types=dict(self.types), constructors=dict(self.constructors))

    def names(self) -> set[str]:
        return {*self.values, *self.outer_names}

    def find(self, name: str) -> Scheme | None:
        return self.values.get(name) or self.outer(name)

    def bind(self, variable: Var, quantified: tuple[str, ...] = ()) -> None:
        self._hidden.append((variable.name, self.values.get(variable.name)))
        self.values[variable.name] = Scheme(variable, quantified)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Forget at the end what was bound since the start."""
        mark = len(self._hidden)
        try:
            yield
        finally:
            while len(self._hidden) > mark:
                name, hidden = self._hidden.pop()
                if hidden:
                    self.values[name] = hidden
                else:
                    del self.values[name]

    def resolve(self, written: Type, variable: Callable[[str], Type], span: Span) -> Type:
        """The type that an annotation means, with its aliases expanded."""
        if written.is_variable:
            return variable(written.name)
        arguments = tuple([self.resolve(argument, variable, span) for argument in written.arguments])
        if written.name in ("*", "->"):
            return Type(written.name, arguments)
        if written.name not in self.types:
            raise Unbound(f"there is no type `{written.name}`", written.name, span, self.types)
        named = self.types[written.name]
        if len(named.parameters) != len(arguments):
            count = len(named.parameters)
            message = f"the type `{written.name}` takes {count} argument{'s' * (count != 1)}, not {len(arguments)}"
            raise Error("type", message, span)
        meaning = substitute(named.meaning, dict(zip(named.parameters, arguments, strict=True)))
        if len(names_in([meaning])) > LARGEST_TYPE:
            raise too_large(span)
        return meaning

    def declare(self, group: s.TypeGroup, variants: Variants, taken: Names) -> None:
        """Bring a `type … and …` into scope, and add its variants to `variants`."""
        _refuse_repeats([(d.name, d.span) for d in group.definitions], "type")
        known = ChainMap[str, Any](self.types, {d.name: d for d in group.definitions})
        definitions = {d.name: _settle_lone_name(d, known) for d in group.definitions}
        unique = {name: taken.fresh(name) for name, d in definitions.items() if not isinstance(d.body, Type)}
        for name in unique:
            parameters = definitions[name].parameters
            self.types[name] = TypeName(parameters, Type(unique[name], tuple(map(Type, parameters))))
        aliases = {name: d.body for name, d in definitions.items() if isinstance(d.body, Type)}
        for name, *others in components({name: names_in([body]) for name, body in aliases.items()}):
            if others or name in names_in([aliases[name]]):
                hint = "a recursive type needs a constructor"
                raise Error("type", f"the alias `{name}` stands for itself", definitions[name].span, hint)
            self.types[name] = TypeName(definitions[name].parameters, self._field(definitions[name], aliases[name]))
        for name, definition in definitions.items():
            if not isinstance(definition.body, Type):
                variants[unique[name]] = self._variant(definition, definition.body)
                self.constructors |= {c.name: (unique[name], tag) for tag, c in enumerate(definition.body)}
        _refuse_irregular({unique[name]: definitions[name] for name in unique}, variants)

    def _variant(self, definition: s.TypeDefinition, constructors: tuple[Constructor, ...]) -> Variant:
        _refuse_repeats([(constructor.name, definition.span) for constructor in constructors], "constructor")
        return Variant(constructors, definition.parameters).map_fields(lambda type_: self._field(definition, type_))

    def _field(self, definition: s.TypeDefinition, written: Type) -> Type:
        def parameter(name: str) -> Type:
            if name not in definition.parameters:
                raise Error("type", f"`{name}` is not a parameter of `{definition.name}`", definition.span)
            return Type(name)

        _refuse_repeats([(name, definition.span) for name in definition.parameters], "parameter")
        return self.resolve(written, parameter, definition.span)


def _settle_lone_name(definition: s.TypeDefinition, types: Container[str]) -> s.TypeDefinition:
    """In `type t = A`, the name `A` is an alias if another type has that name, and otherwise a constructor."""
    match definition.body:
        case Type(name, ()) if name[0].isupper() and (name not in types or name == definition.name):
            return evolve(definition, body=(Constructor(name),))
    return definition


def _refuse_repeats(names: list[tuple[str, Span]], what: str) -> None:
    seen = set()
    for name, span in names:
        if name in seen:
            raise Error("type", f"the {what} `{name}` is declared twice", span)
        seen.add(name)


def _refuse_irregular(group: dict[str, s.TypeDefinition], variants: Variants) -> None:
    """A type that used itself at growing arguments would have infinitely many instances for `mono` to make."""
    for component in components({name: variants[name].mentions() for name in group}):
        for name in component:
            own = tuple(map(Type, variants[name].parameters))
            parts = [field for constructor in variants[name].constructors for field in constructor.fields]
            for part in parts:
                parts += part.arguments
                grows = any(n[0] == "'" for a in part.arguments if a.arguments for n in names_in([a]))
                if (part.name == name and part.arguments != own) or (part.name in component and grows):
                    message = f"a recursive type must use itself at its own parameters, but this has `{part}`"
                    raise Error("type", message, group[name].span)
