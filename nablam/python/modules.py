"""A program's top-level names, from Python."""

import warnings
from collections.abc import Hashable, Sequence
from functools import partial
from keyword import iskeyword
from typing import Any

from attrs import evolve

from nablam.lang.diagnostics import Source
from nablam.lang.infer.lint import warnings as notices
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.parse.sources import parse_with_uses
from nablam.lang.types import UNIT, Type, holding, names_in
from nablam.python.calling import Function, Settings, Specialised, derivative_names, room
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
            self.__name__, self._names = f"{derivative}({self.__name__})", derivative_names(derivative, self._names)
        self._open = [i for i, type_ in enumerate(parameters) if any(name[0] == "'" for name in names_in([type_]))]
        self._by_outline: dict[Hashable, Specialised] = {}
        self._by_types: dict[tuple[Type, ...], Specialised] = {}

    @property
    def source(self) -> str:
        return self._module._source.text

    def _derivative(self, name: str) -> Function:
        return Defined(self._module, evolve(self._callee, derivatives=(*self._callee.derivatives, name)))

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
    bindings = [b for item in items if isinstance(item, s.Let) for b in item.bindings]
    values = [b.value for b in bindings if name in [n.name for n in s.descendants(b.pattern) if isinstance(n, s.Name)]]
    for index, pattern in enumerate(s.merge_lambdas(values[-1])[0] if isinstance(values[-1], s.Lambda) else []):
        own = s.unannotated(pattern)
        if isinstance(own, s.Name) and own.name.isidentifier() and not iskeyword(own.name) and own.name not in names:
            names[index] = own.name
    return names


class Module:
    """A program's top-level names and constructors, as attributes. `m["x'"]` reaches those that Python cannot spell.

    A function is a `Function`. Any other value is computed each time that it is asked for.
    """

    __iter__ = None  # Python would try `self[0]`.

    def __init__(self, source: Source, items: Sequence[s.Item], settings: Settings) -> None:
        self._source, self._items, self._settings = source, items, settings
        with room():
            self._checked = Checked(items)
        self._functions: dict[str, Defined] = {}

    def _function(self, name: str, derivatives: tuple[str, ...] = ()) -> Defined:
        return Defined(self, Callee(self._items, name, derivatives))

    def __getitem__(self, name: str) -> Any:
        scope = self._checked.scope
        if name in scope.values:
            function = self._functions.get(name) or self._functions.setdefault(name, self._function(name))
            return function if function._names else function()
        owner, tag = scope.constructors[name]
        has_fields = self._checked.library.solver.variants[owner].constructors[tag].fields
        return partial(Variant, name) if has_fields else Variant(name)

    def __getattr__(self, name: str) -> Any:
        checked = vars(self).get("_checked")
        if not (checked and (name in checked.scope.values or name in checked.scope.constructors)):
            raise AttributeError(f"the program defines no `{name}`", name=name, obj=self)
        value = self[name]
        if isinstance(value, Function):
            setattr(self, name, value)  # The next call finds it at once.
        return value

    def __dir__(self) -> list[str]:
        scope = self._checked.scope
        return [*scope.values, *filter(str.isidentifier, scope.constructors)]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reparsed, (self._source, [item.span.source for item in self._items], self._settings)

    def __repr__(self) -> str:
        return f"<nablam.Module {self._source.name}>"


def read_module(source: Source, settings: Settings) -> Module:
    with room():
        module = Module(source, parse_with_uses(source), settings)
    warn(module)
    return module


def warn(module: Module, start: int = 0) -> None:
    """Pass on the warnings about the items from `start` on, each at its own place."""
    statements = [statement for _, statement in module._checked.pairs[start:] if statement]
    with room():
        found = list(notices(statements, module._checked.library.solver))
    for notice in found:
        warnings.warn_explicit(notice.message, UserWarning, notice.span.source.name, notice.span.line)


def _reparsed(source: Source, origins: Sequence[Source], settings: Settings) -> Module:
    """`origins` has the source of each item, so a pickle needs neither a deep tree nor the files of `#use`."""
    with room():
        items = {origin: (item for item in parse(origin) if not isinstance(item, s.Use)) for origin in set(origins)}
        return Module(source, [next(items[origin]) for origin in origins], settings)
