"""What names mean at a point in a program: values, constructors and types."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from attrs import define, evolve, field, frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.errors import Unbound, too_large
from nablam.lang.infer.unify import LARGEST_TYPE
from nablam.lang.types import BUILTIN_ARITIES, BUILTIN_VARIANTS, Type, names_in, substitute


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
    outer_type: Callable[[str], TypeName | None] = lambda _: None
    outer_constructor: Callable[[str], tuple[str, int] | None] = lambda _: None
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
