"""A program's top-level names, from Python."""

from collections.abc import Hashable, Sequence
from functools import partial
from keyword import iskeyword
from typing import Any

from attrs import evolve

from nablam.frontends.derivatives import Derivative
from nablam.lang.diagnostics import Source
from nablam.lang.infer.lint import warnings as notices
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.parse.sources import parse_with_uses
from nablam.lang.types import UNIT, Type, holding, names_in
from nablam.python import calling
from nablam.python.calling import Function, Settings, Specialised, room
from nablam.python.entry import Callee, Checked
from nablam.python.signature import Signature, outline
from nablam.python.values import Variant


class Defined(Function):
    """A top-level function of a module, or a derivative of one."""

    def __init__(self, module: "Module", callee: Callee) -> None:
        self._module, self._callee, name, derivatives = module, callee, callee.name, callee.derivatives
        with room():
            self._signature = self._callee.signature()
            arity = len(evolve(self._callee, derivatives=()).signature().parameters) if derivatives else None
        parameters = self._signature.parameters
        self.__name__, self._names = name, _parameter_names(callee.items, name, arity or len(parameters))
        for derivative in derivatives:
            self.__name__, self._names = f"{derivative.name}({self.__name__})", derivative.parameters(self._names)
        self._open = [i for i, type_ in enumerate(parameters) if any(name[0] == "'" for name in names_in([type_]))]
        self._by_outline: dict[Hashable, Specialised] = {}
        self._by_types: dict[tuple[Type, ...], Specialised] = {}

    @property
    def source(self) -> str:
        return self._module._source.text

    def _derivative(self, derivative: Derivative) -> Function:
        return Defined(self._module, evolve(self._callee, derivatives=(*self._callee.derivatives, derivative)))

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        bare = self._signature.parameters == (UNIT,) and not arguments and not keywords
        return (None,) if bare else super()._bind(arguments, keywords)

    def _specialise(self, arguments: Sequence[Any]) -> Specialised:
        key = tuple([outline(arguments[index]) for index in self._open])
        if found := self._by_outline.get(key):
            return found
        signature = self._signature
        types = signature.instance(arguments)
        if types not in self._by_types:
            self._refuse_all_but_data(types, signature)
            specialised = Specialised(self._callee, types, signature.variants, self._module._settings)
            self._by_types.setdefault(types, specialised)
        if None not in key:
            self._by_outline[key] = self._by_types[types]
        return self._by_types[types]

    def _refuse_all_but_data(self, types: Sequence[Type], signature: Signature) -> None:
        for name, type_ in zip([*[f"the argument `{n}`" for n in self._names], "the result"], types, strict=True):
            if holding(signature.variants, "->", "ref")(type_):
                message = f"{name} has the type {type_}, and no function or ref passes between Python and Nablam"
                raise TypeError(f"{self.__name__}: {message}")

    def _recipe(self) -> tuple[Any, ...]:
        return Module._function, self._module, self._callee.name, self._callee.derivatives


def _parameter_names(items: Sequence[s.Item], name: str, count: int) -> list[str]:
    """The names in the definition, where it has ones that Python allows, and otherwise `arg1` and so on."""
    names = [f"arg{index + 1}" for index in range(count)]
    while name not in [own.name for own in s.written_names(*items)] and "." in name:
        module, _, name = name.partition(".")
        bodies = [item.body for item in items if isinstance(item, s.Module) and item.name == module]
        items = bodies[-1] if bodies and isinstance(bodies[-1], tuple) else ()
    bindings = [b for item in items if isinstance(item, s.Let) for b in item.bindings]
    values = [b.value for b in bindings if name in [n.name for n in s.descendants(b.pattern) if isinstance(n, s.Name)]]
    for index, pattern in enumerate(
        s.merge_lambdas(values[-1])[0] if values and isinstance(values[-1], s.Lambda) else []
    ):
        own = s.unannotated(pattern)
        if isinstance(own, s.Name) and own.name.isidentifier() and not iskeyword(own.name) and own.name not in names:
            names[index] = own.name
    return names


class Module:
    """A program's top-level names and constructors, as attributes. `m["x'"]` reaches those that Python cannot spell.

    A function is a `Function`. Any other value is computed each time that it is asked for.
    """

    __iter__ = None  # Python would try `self[0]`.

    def __init__(self, source: Source, items: Sequence[s.Item], settings: Settings, printed: bool = False) -> None:
        """If the source was `printed` from the items, their places are elsewhere."""
        self._source, self._items, self._settings, self._printed = source, items, settings, printed
        with room():
            self._checked = Checked(items)
        self._functions: dict[str, Defined] = {}

    def _function(self, name: str, derivatives: Sequence[Derivative] = ()) -> Defined:
        return Defined(self, Callee(self._items, name, Derivative.stored(derivatives)))

    def _table(self, path: str) -> Any:
        """What the module at a path such as `A.B.` defines, or with none the program."""
        table: Any = self._checked.scope
        for name in path.split(".")[:-1]:
            table = table.modules[name]
        return table

    def __getitem__(self, name: str) -> Any:
        path, dot, own = ("", "", name) if name in self._checked.scope.values else name.rpartition(".")
        table = self._table(path + dot)
        if own in table.values:
            function = self._functions.get(name) or self._functions.setdefault(name, self._function(name))
            return function if function._names else function()
        if own not in table.constructors and own in table.modules:
            return _Inner(self, f"{name}.")
        owner, tag = table.constructors[own]
        has_fields = self._checked.library.solver.variants[owner].constructors[tag].fields
        return partial(Variant, own) if has_fields else Variant(own)

    def __getattr__(self, name: str) -> Any:
        if "_checked" not in vars(self) or name not in _names(self._checked.scope):
            raise AttributeError(f"the program defines no `{name}`", name=name, obj=self)
        value = self[name]
        if isinstance(value, Function):
            setattr(self, name, value)  # The next call finds it at once.
        return value

    def __dir__(self) -> list[str]:
        return _names(self._checked.scope)

    def __reduce__(self) -> tuple[Any, ...]:
        origins = [self._source if self._printed else item.span.source for item in self._items]
        return _reparsed, (self._source, origins, self._settings)

    def __repr__(self) -> str:
        return f"<nablam.Module {self._source.name}>"


def _names(table: Any) -> list[str]:
    return [*table.values, *filter(str.isidentifier, table.constructors), *table.modules]


class _Inner:
    """A module inside a program."""

    def __init__(self, program: Module, path: str) -> None:
        self._program, self._path = program, path

    def __getattr__(self, name: str) -> Any:
        if "_path" not in vars(self) or name not in dir(self):
            raise AttributeError(f"the module defines no `{name}`", name=name, obj=self)
        return self._program[self._path + name]

    def __dir__(self) -> list[str]:
        return _names(self._program._table(self._path))


def read_module(source: Source, settings: Settings) -> Module:
    with room():
        module = Module(source, parse_with_uses(source), settings)
    warn(module)
    return module


def warn(module: Module, start: int = 0) -> None:
    """Pass on the warnings about the items from `start` on, each at its own place."""
    statements = [statement for _, own in module._checked.pairs[start:] for statement in own]
    with room():
        found = list(notices(statements, module._checked.library.solver))
    for notice in found:
        calling.warn(notice)


def _reparsed(source: Source, origins: Sequence[Source], settings: Settings) -> Module:
    """`origins` has the source of each item, so a pickle needs neither a deep tree nor the files of `#use`."""
    with room():
        items = {origin: (item for item in parse(origin) if not isinstance(item, s.Use)) for origin in set(origins)}
        return Module(source, [next(items[origin]) for origin in origins], settings)
