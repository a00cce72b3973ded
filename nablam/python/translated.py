"""Functions that are written in Python and run as Nablam."""

import ast
import copy
import importlib
import inspect
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends import terms
from nablam.frontends.derivatives import Derivative
from nablam.frontends.subset import scopes
from nablam.frontends.subset.arguments import kind_of, packed, unpacked
from nablam.frontends.subset.calls import is_users, signature_of
from nablam.frontends.subset.definition import MISSING, Definition, Target, fetch, read_function
from nablam.frontends.subset.kinds import Kind, Refused
from nablam.frontends.subset.program import NeedsInts, Translation, translate
from nablam.lang.diagnostics import Error
from nablam.lang.types import BUILTIN_VARIANTS, UNIT
from nablam.python.calling import Function, Settings, Specialised, room
from nablam.python.entry import Callee
from nablam.python.values import Unfit

MOST_VERSIONS = 256  # Each function or other object that is passed to it may add one.


class _Version(Specialised):
    """A translation, which takes Python's values and reads the arrays from outside itself."""

    def __init__(self, translation: Translation, kinds: Sequence[Kind], ints: bool, settings: Settings) -> None:
        types = translation.types if len(translation.types) > 1 else [UNIT, *translation.types]
        callee = Callee(translation.items, translation.entry)
        super().__init__(callee, types, dict(BUILTIN_VARIANTS), settings)
        self.translation, self.kinds, self.ints = translation, kinds, ints

    def inputs(self) -> list[Any]:
        return [fetch(each.holder, each.name) for each in self.translation.inputs]

    def is_current(self) -> bool:
        if not self.translation.inputs:
            return self.translation.is_current()
        pairs = zip(self.inputs(), self.translation.inputs, strict=True)
        try:
            return self.translation.is_current() and all(kind_of(x, self.ints) == each.data for x, each in pairs)
        except Refused:
            return False

    def call(self, arguments: Sequence[Any], function: Function, inputs: Sequence[Any] | None = None) -> Any:
        values = [*map(packed, arguments, self.kinds)]
        if self.translation.inputs:
            values += map(packed, inputs or self.inputs(), [each.data for each in self.translation.inputs])
        return unpacked(super().call(values or [None], function), self.translation.result)

    def snapshot(self) -> Callable[[Sequence[Any], Function], Any]:
        inputs = copy.deepcopy(self.inputs())
        return lambda arguments, function: self.call(arguments, function, inputs)


class Translated(Function):
    """It is translated for each choice of kinds, and again when a constant that it reads has been assigned.

    Its arguments are those by position, then those that only go by name, and then the names of the latter.
    """

    def __init__(self, target: Target, settings: Settings) -> None:
        self._target, self._settings = target, settings
        own = [*signature_of(target.definition.node).parameters.values()][len(target.bound) :]
        self._rest = [parameter for parameter in own if parameter.kind > parameter.POSITIONAL_OR_KEYWORD]
        self.__name__, self._names = target.definition.node.name, [p.name for p in own if p not in self._rest]
        for derivative in target.derivatives:
            self.__name__, self._names = f"{derivative.name}({self.__name__})", derivative.parameters(self._names)
        self._versions: dict[Hashable, _Version | None] = {}  # None says to look again with the values of the ints.
        self._latest: Translation | None = None

    @cached_property
    def __signature__(self) -> inspect.Signature:
        """A direction has no default, so no parameter before it can have one."""
        defaults, plain = self._target.definition.defaults, [*super().__signature__.parameters.values()]
        for index in reversed(range(len(plain))):
            if plain[index].name not in defaults:
                break
            plain[index] = plain[index].replace(default=defaults[plain[index].name])
        return inspect.Signature([*plain, *[p.replace(default=defaults.get(p.name, p.empty)) for p in self._rest]])

    @property
    def source(self) -> str:
        """The text for the types of the latest call. Before any, for those that the definition suggests."""
        if not (translation := self._latest):
            definition = self._target.definition
            own = {node.arg: _suggested(definition, node) for node in scopes.parameters(definition.node)}
            x = own[self._names[0]] if self._names else None
            values = [own.get(name, 1.0 if name.startswith("cotangent") else x) for name in self._names]
            translation = self._specialise(values).translation
            self._latest = None
        return terms.shown(translation.items)

    def _derivative(self, derivative: Derivative) -> Function:
        return Translated(self._target._replace(derivatives=(*self._target.derivatives, derivative)), self._settings)

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        bound = self._bound(arguments, keywords)
        return _Named([*bound.args, *bound.kwargs.values()], tuple(bound.kwargs)) if bound.kwargs else bound.args

    def _specialise(self, arguments: Sequence[Any]) -> _Version:
        keywords = getattr(arguments, "keywords", ())
        for ints in (False, True):
            kinds = tuple([self._kind(index, argument, ints) for index, argument in enumerate(arguments)])
            version = self._versions.get(key := (kinds, keywords, ints))
            if (version is None and key not in self._versions) or (version and not version.is_current()):
                version = self._versions[key] = self._translate(kinds, keywords, ints)
                if len(self._versions) > MOST_VERSIONS:
                    self._versions.pop(next(iter(self._versions)), None)
            if version:
                break
        assert isinstance(version, _Version)
        self._latest = version.translation
        return version

    def _kind(self, index: int, argument: Any, ints: bool) -> Kind:
        try:
            return kind_of(argument, ints)
        except Refused as refusal:
            raise self._wrong(index, Unfit(refusal.message, argument)) from None

    def _translate(self, kinds: Sequence[Kind], keywords: Sequence[str], ints: bool) -> _Version | None:
        count = len(kinds) - len(keywords)
        names = [*[*self._names, *[f"arg{index + 1}" for index in range(len(self._names), count)]], *keywords]
        try:
            with room():
                translation = translate(self._target, dict(zip(names, kinds, strict=True)), keywords, ints)
        except NeedsInts:
            return None
        return _Version(translation, kinds, ints, self._settings)

    def _recipe(self) -> tuple[Any, ...]:
        """By value, so that a function of `__main__` or of a notebook reaches another process."""
        definitions, known = [self._target.definition], dict[Any, Definition]()

        def portable(value: Any) -> Any:
            if isinstance(value, ModuleType):
                return _Reference(value.__name__)
            if not (target := _by_value(value, known)):
                return value
            if target.definition not in definitions:
                definitions.append(target.definition)
            return _Reference(definitions.index(target.definition), target.derivatives)

        rows = []
        for own in definitions:  # It grows meanwhile.
            values = {name: own.lookup(name) for name in sorted(scopes.free(own.node))}
            outside = {name: portable(value) for name, value in values.items() if value is not MISSING}
            rows.append((own.source, own.place, [*own.defaults.values()], outside))
        return _rebuilt, rows, self._target.derivatives, self._settings, self._target.bound


class _Named(list[Any]):
    def __init__(self, values: Sequence[Any], keywords: tuple[str, ...]) -> None:
        super().__init__(values)
        self.keywords = keywords


class _Reference(NamedTuple):
    """In a pickle, a module by its name or a function by its row."""

    where: str | int
    derivatives: tuple[Derivative, ...] = ()


def _by_value(value: Any, known: dict[Any, Definition]) -> Target | None:
    """A helper goes by its name only if it is not translated, or another process can import it."""
    if isinstance(value, Translated):
        return value._target
    if not (isinstance(value, FunctionType) and is_users(value)):
        return None
    if value.__module__ != "__main__" and getattr(sys.modules.get(value.__module__), value.__qualname__, 0) is value:
        return None
    try:
        return Target(known.get(value) or known.setdefault(value, read_function(value)))
    except (TypeError, Error):
        return None


def _rebuilt(rows: Sequence[Any], derivatives: Sequence[Any], settings: Settings, bound: Any = ()) -> Translated:
    definitions = [Definition(source, place, defaults, values, {}) for source, place, defaults, values in rows]
    for *_, values in rows:
        for name, value in values.items():
            match value:
                case _Reference(str(module)):
                    values[name] = importlib.import_module(module)
                case _Reference(int(row), own):
                    values[name] = Translated(Target(definitions[row], Derivative.stored(own)), settings)
    return Translated(Target(definitions[0], Derivative.stored(derivatives), bound), settings)


def _suggested(definition: Definition, parameter: ast.arg) -> Any:
    """An annotated type; an array if it is indexed, measured or looped over; an int in a range or an index; a float."""
    annotation = ast.unparse(parameter.annotation).strip("'") if parameter.annotation else ""
    default = definition.defaults.get(parameter.arg, 1.0)
    if annotation in ("int", "float") or type(default) not in (int, float):
        return {"int": 1, "float": 1.0}.get(annotation, default)

    def is_own(node: ast.AST) -> bool:
        return isinstance(node, ast.Name) and node.id == parameter.arg

    rank, counts = annotation.count("list") or int("array" in annotation.lower()), False
    for node in ast.walk(definition.node):
        match node:
            case ast.Subscript(ast.Subscript(array)) | ast.Subscript(array, ast.Tuple()) if is_own(array):
                rank = max(rank, 2)
            case ast.Subscript(array) | ast.For(_, array) | ast.comprehension(_, array) if is_own(array):
                rank = max(rank, 1)
            case ast.Call(ast.Name("len" | "sum"), [array]) if is_own(array):
                rank = max(rank, 1)
            case ast.Call(ast.Name("range")):
                counts |= any(map(is_own, ast.walk(node)))
            case ast.Subscript(_, index):
                counts |= is_own(index)
    return np.ones((1,) * rank) if rank else np.True_ if annotation == "bool" else 1 if counts else 1.0
