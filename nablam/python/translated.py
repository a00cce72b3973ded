"""Functions that are written in Python and run as Nablam."""

import ast
import importlib
import inspect
from collections.abc import Hashable, Sequence
from functools import cached_property, reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from nablam.frontends.derivatives import DIRECTIONS
from nablam.frontends.subset.definition import MISSING, Definition, Target
from nablam.frontends.subset.program import Translation, translate
from nablam.frontends.subset.types import Types
from nablam.frontends.subset.variables import Refused
from nablam.lang.diagnostics import Error
from nablam.lang.graphs import reachable
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.types import BOOL, FLOAT, INT, UNIT, Type, array_of
from nablam.python.calling import Function, Settings, Specialised, derivative_names, room
from nablam.python.modules import Module
from nablam.python.signature import outline
from nablam.python.values import Unfit, plain


class _Version(NamedTuple):
    translation: Translation
    specialised: Specialised


class Translated(Function):
    """It is translated for each choice of types, and again when a global that it reads has been assigned."""

    def __init__(self, target: Target, settings: Settings) -> None:
        self._target, self._settings = target, settings
        self.__name__, self._names = target.definition.node.name, list(target.definition.place.parameters)
        for derivative in target.derivatives:
            self.__name__, self._names = f"{derivative}({self.__name__})", derivative_names(derivative, self._names)
        self._by_outline: dict[Hashable, _Version] = {}
        self._by_types: dict[tuple[Type, ...], _Version] = {}
        self._latest: Translation | None = None

    @cached_property
    def __signature__(self) -> inspect.Signature:
        parameters, defaults = [*super().__signature__.parameters.values()], self._target.definition.defaults
        directions = sum(DIRECTIONS[name] for name in self._target.derivatives)
        required = 1 + directions if directions else 0  # A direction has no default, so `x` before it can have none.
        for index in range(max(required, len(parameters) - len(defaults)), len(parameters)):
            parameters[index] = parameters[index].replace(default=defaults[index - len(parameters)])
        return inspect.Signature(parameters)

    @property
    def source(self) -> str:
        """The text for the types of the latest call. Before any, for those that the definition suggests."""
        if not (translation := self._latest):
            types = [_suggested(self._target.definition, parameter) for parameter in self._target.definition.parameters]
            for name in self._target.derivatives:
                types[1:1] = [FLOAT] if name == "vjp" else types[: DIRECTIONS[name]]
            with room():
                translation = translate(self._target, dict(zip(self._names, types, strict=True)))
        return translation.support.text + translation.source.text

    def _derivative(self, name: str) -> Function:
        return Translated(self._target._replace(derivatives=(*self._target.derivatives, name)), self._settings)

    def _specialise(self, arguments: Sequence[Any]) -> Specialised:
        key = tuple(map(outline, arguments))
        version = self._by_outline.get(key)
        if not (version and version.translation.is_current()):
            types = tuple([self._type(index, argument) for index, argument in enumerate(arguments)])
            version = self._by_types.get(types)
            if not (version and version.translation.is_current()):
                version = self._by_types[types] = self._translate(types, arguments)
            if None not in key:
                self._by_outline[key] = version
        self._latest = version.translation
        return version.specialised

    def _type(self, index: int, argument: Any) -> Type:
        try:
            return type_of(argument)
        except Unfit as unfit:
            raise self._wrong(index, unfit) from None

    def _translate(self, types: Sequence[Type], arguments: Sequence[Any]) -> _Version:
        with room():
            translation = translate(self._target, dict(zip(self._names, types, strict=True)))
            try:
                items = [i for i in [*parse(translation.support), *parse(translation.source)] if isinstance(i, s.Let)]
                defined = Module(translation.source, items, self._settings)._function(translation.entry)
            except Error as error:
                raise translation.relocated(error) from None
        specialised = defined._specialise(arguments)
        specialised.relocated = translation.relocated
        return _Version(translation, specialised)

    def _recipe(self) -> tuple[Any, ...]:
        """By value, so that a function of `__main__` or of a notebook reaches another process."""
        definitions = [*reachable([self._target.definition], _called)]

        def portable(value: Any) -> Any:
            if isinstance(value, Translated):
                return _Reference(definitions.index(value._target.definition), value._target.derivatives)
            return _Reference(value.__name__) if isinstance(value, ModuleType) else value

        rows = [(d.source, d.place, d.defaults, {n: portable(v) for n, v in _outside(d).items()}) for d in definitions]
        return _rebuilt, rows, self._target.derivatives, self._settings


class _Reference(NamedTuple):
    """In a pickle, a module by its name or a function by its row."""

    where: str | int
    derivatives: tuple[str, ...] = ()


def _outside(definition: Definition) -> dict[str, Any]:
    values = {name: definition.lookup([name]) for name in sorted(definition.variables.free)}
    return {name: value for name, value in values.items() if value is not MISSING}


def _called(definition: Definition) -> list[Definition]:
    return [value._target.definition for value in _outside(definition).values() if isinstance(value, Translated)]


def _rebuilt(rows: Sequence[Any], derivatives: tuple[str, ...], settings: Settings) -> Translated:
    definitions = [Definition(source, place, defaults, values, {}) for source, place, defaults, values in rows]
    for *_, values in rows:
        for name, value in values.items():
            match value:
                case _Reference(str(module)):
                    values[name] = importlib.import_module(module)
                case _Reference(int(row), own):
                    values[name] = Translated(Target(definitions[row], own), settings)
    return Translated(Target(definitions[0], derivatives), settings)


def _suggested(definition: Definition, parameter: ast.arg) -> Type:
    """An annotated type; an array if it is indexed, measured or looped over; an int in a range or an index; a float."""
    annotation = ast.unparse(parameter.annotation).strip("'") if parameter.annotation else ""
    if scalar := {"int": INT, "float": FLOAT, "bool": BOOL}.get(annotation):
        return scalar
    own = definition.variables.of[parameter]

    def is_own(node: ast.AST) -> bool:
        return definition.variables.of.get(node) is own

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
    return reduce(lambda item, _: array_of(item), range(rank), INT if counts and not rank else FLOAT)


def type_of(value: Any) -> Type:
    """The type of an argument from Python."""
    value = plain(value)
    if value is None or isinstance(value, int | float):
        return UNIT if value is None else BOOL if isinstance(value, bool) else INT if isinstance(value, int) else FLOAT
    if isinstance(value, np.ndarray) and value.dtype.kind != "c":
        item = {"f": FLOAT, "b": BOOL}.get(value.dtype.kind, INT)
        return reduce(lambda inner, _: array_of(inner), value.shape, item)
    if isinstance(value, tuple) and len(value) > 1:
        return Type("*", tuple(map(type_of, value)))
    if isinstance(value, list | range):
        try:
            return array_of(reduce(Types().join, dict.fromkeys(map(type_of, value)) or [FLOAT]))
        except Refused:
            raise Unfit("a list whose items are of one type", value) from None
    raise Unfit("a number, a bool, None, or a tuple, list or array of those", value)
