"""Calls. A function written in Python is copied for the kinds of its arguments, and becomes a top-level function.

An inner function is lifted: its value is the tuple of what it has captured, which each call passes on. Only where
several functions meet does one become a Nablam closure.
"""

import ast
import dataclasses
import inspect
import sys
import sysconfig
from abc import abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from nablam.frontends.derivatives import Derivative, chained
from nablam.frontends.subset import arrays, conversions, scopes
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.arguments import kind_of
from nablam.frontends.subset.definition import MISSING, Definition, Target, fetch, read_function
from nablam.frontends.subset.derived import Back, derived, pulled_back
from nablam.frontends.subset.functions import Builtin, built_in, folds
from nablam.frontends.subset.kinds import Kind, Kinds, Refused, describe
from nablam.frontends.subset.writer import Code, Round, Writer, constant, dict_code, fields, parts, static, tuple_code
from nablam.frontends.terms import call
from nablam.lang.diagnostics import Error
from nablam.lang.parse import syntax as s

_STANDARD = sysconfig.get_path("stdlib")
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "nablam"} - {"__main__"}


class Body(NamedTuple):
    """A function's code. `row` has the `def`s beside an inner one, which it calls without capturing them."""

    definition: Definition
    node: scopes.Inner
    row: tuple[ast.FunctionDef, ...] = ()


class Input(NamedTuple):
    """An array or a list from outside, which each call passes anew and the program keeps in a top-level ref."""

    holder: Any
    name: str
    data: Kind
    cell: s.Name


class Surroundings(Round):
    """What a round has read from outside. `assumed` has the constants, by their holder's id and their name."""

    def __init__(self, kinds: Kinds, definitions: dict[Any, Definition]) -> None:
        super().__init__(kinds)
        self.definitions = definitions
        self.assumed: dict[tuple[int, str], tuple[Any, str, Any]] = {}
        self.inputs: dict[int, Input] = {}

    def definition(self, function: FunctionType) -> Definition:
        if function not in self.definitions:
            try:
                self.definitions[function] = read_function(function)
            except TypeError as failure:
                raise Refused(str(failure)) from None
        return self.definitions[function]


def partly(function: Code, arguments: Sequence[Code], keywords: Mapping[str, Code] = {}) -> Code:
    """`functools.partial`, and a method with its object."""
    return tuple_code([function, tuple_code(arguments), dict_code(keywords)], k.Closure(partial))


_built_in_definition = cache(read_function)


def is_users(value: Any) -> bool:
    """What a library has written in Python is not translated, as it soon comes to C."""
    module = getattr(value, "__module__", "builtins") or "__main__"
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    root = module.partition(".")[0]
    return root not in _LIBRARIES or (root in sys.stdlib_module_names and bool(file) and not file.startswith(_STANDARD))


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else bool(k.scalar(k.Known(value)))


class Calls(Writer):
    def __init__(self, round_: Surroundings, definition: Definition, where: Hashable) -> None:
        super().__init__(round_, definition, where)
        self.round = round_

    @abstractmethod
    def call_copy(self, body: Body, variables: Mapping[str, Code]) -> Code:
        """`variables` are the parameters, and what the function has captured."""

    @abstractmethod
    def call_inline(self, definition: Definition, variables: Mapping[str, Code]) -> Code: ...

    def convert(self, code: Code, wanted: Kind) -> Code:
        return conversions.convert(self, code, wanted)

    def outside(self, holder: Any, name: str) -> Code:
        """A global, a default or an attribute. An array or a list may change unseen, so it is no constant."""
        if (value := fetch(holder, name)) is MISSING:
            raise Refused(f"`{ast.unparse(self.node)}` is not defined")
        try:
            data = k.NONE if _is_constant(value) else kind_of(value, "ints" in self.kinds.choices)
        except Refused as refusal:
            raise Refused(f"`{name.lstrip('=')}` must be {refusal.message}") from None
        if isinstance(data, k.Known):
            if not (self.quiet and isinstance(holder, Definition)):
                self.round.assumed[id(holder), name] = holder, name, value
            return constant(value)
        new = Input(holder, name, data, self.fresh(name.lstrip("=")))
        known = self.round.inputs.setdefault(self.kinds.label(("input", id(holder), name)), new)
        return conversions.inward(self, self.run("!", data, known.cell), "outside", name)

    def apply(self, function: Code, arguments: Sequence[Code], keywords: Mapping[str, Code] = {}) -> Code:
        function = self.present(function)
        if isinstance(function.kind, k.Known) and (known := self._built_in(function.value, arguments, keywords)):
            return known
        arguments = [arrays.kept(self, code) for code in arguments]
        keywords = {name: arrays.kept(self, code) for name, code in keywords.items()}
        match function.kind:
            case k.Known(value):
                return self._apply_value(value, arguments, keywords)
            case k.Tuple(_, k.Closure(Body() as body)):
                captured = fields(function)
                bound = self._bound(
                    body.node, arguments, keywords, lambda name: captured[default_name(body.node, name)]
                )
                return self.call_copy(body, {f"^{name}": code for name, code in captured.items()} | bound)
            case k.Tuple(_, k.Closure(Derivative() as derivative)) if not keywords:
                return derived(self, derivative, partial(self.apply, parts(function)[0]), arguments)
            case k.Tuple(_, k.Closure(Back() as back)) if len(arguments) == 1:
                return pulled_back(self, back, parts(function)[0], parts(function)[1], arguments[0])
            case k.Tuple(_, k.Closure(code)) if code is partial:
                inner, first, named = parts(function)
                return self.apply(inner, [*parts(first), *arguments], {**fields(named), **keywords})
            case k.Tuple(_, k.Form(maker)) if isinstance(method := getattr(maker, "__call__", None), FunctionType):  # noqa: B004
                return self.apply(constant(method), [function, *arguments], keywords)
            case k.Function() as kind if not keywords:
                given = tuple_code(arguments)
                wanted = self.kinds.widen(self.kinds.key(kind, "parameters"), self.kinds.storable(given.kind))
                term, self.changes = self.convert(given, wanted).term, self.changes + 1
                return self.let(call(function.term, term), self.kinds[self.kinds.key(kind, "result")])
        if k.is_callable(function.kind):
            raise Refused("this function takes its arguments only by position")
        raise Refused(f"this calls {describe(function.kind)}")

    def _built_in(self, value: Any, arguments: Sequence[Code], keywords: Mapping[str, Code]) -> Code | None:
        if not keywords and (known := folds(value, arguments)):
            return known
        if not (builtin := value if isinstance(value, Builtin) else built_in(value)):
            return None

        def ready(code: Code) -> Code:
            code = code if builtin.takes_none else self.present(code)
            return (
                code if builtin.fuses and (builtin.iterates or code.kind != k.Iterator()) else arrays.stored(self, code)
            )

        arguments, keywords = [*map(ready, arguments)], {name: ready(code) for name, code in keywords.items()}
        if builtin.in_python:
            assert isinstance(builtin.run, FunctionType)
            definition = _built_in_definition(builtin.run)
            bound = self._bound(definition.node, arguments, keywords, lambda name: constant(definition.defaults[name]))
            return self.call_inline(definition, bound)
        try:
            inspect.signature(builtin.run).bind(self, *arguments, **keywords)
        except TypeError as failure:
            raise Refused(f"{self._called()} is not translated with these arguments: {failure}") from None
        result: Code = builtin.run(self, *arguments, **keywords)
        return result

    def _called(self) -> str:
        return f"`{ast.unparse(self.node.func)}`" if isinstance(self.node, ast.Call) else "this function"

    def _apply_value(self, value: Any, arguments: Sequence[Code], keywords: Mapping[str, Code]) -> Code:
        if isinstance(target := getattr(value, "_target", None), Target):
            if keywords and target.derivatives:
                bound = value.__signature__.bind_partial(*arguments, **keywords)
                arguments, keywords = bound.args, bound.kwargs
            return self.call_target(target, arguments, keywords)
        if isinstance(name := getattr(value, "_derivative_name", None), str) and len(arguments) in (1, 2):
            argnums = [*arguments[1:], *keywords.values(), constant(0)][0]
            return tuple_code(arguments[:1], k.Closure(Derivative(name, static(argnums, "`argnums`"))))
        if isinstance(value, MethodType):
            return self.apply(constant(value.__func__), [self.outside(value, "__self__"), *arguments], keywords)
        if isinstance(value, partial):
            return self.apply(partly(self.outside(value, "func"), *self._partial_arguments(value)), arguments, keywords)
        if value is partial and arguments:
            return partly(arguments[0], arguments[1:], keywords)
        own = is_users(value)
        if own and isinstance(value, FunctionType):
            return self.call_target(Target(self._definition(value)), arguments, keywords)
        if isinstance(value, type) and (hasattr(value, "_fields") or dataclasses.is_dataclass(value)):
            return self._instance(value, arguments, keywords)
        if (
            own
            and not isinstance(value, type)
            and isinstance(method := type(value).__dict__.get("__call__"), FunctionType)
        ):
            return self.apply(constant(method), [constant(value), *arguments], keywords)
        if not callable(value):
            raise Refused(f"this calls {describe(k.Known(value))}")
        raise Refused(f"{self._called()} is not a function that Nablam translates")

    def _definition(self, function: FunctionType) -> Definition:
        try:
            return self.round.definition(function)
        except Error as error:  # It counts only if the call is still there in the last round.
            refusal = Refused(error.message, error.hint)
            refusal.span = error.span  # type: ignore[attr-defined]
            raise refusal from None

    def _partial_arguments(self, value: Any) -> tuple[list[Code], dict[str, Code]]:
        return parts(self.outside(value, "args")), fields(self.outside(value, "keywords"))

    def call_target(self, target: Target, arguments: Sequence[Code], keywords: Mapping[str, Code] = {}) -> Code:
        definition = target.definition

        def function(given: Sequence[Code]) -> Code:
            given = [*[self.outside(method, "__self__") for method in target.bound], *given]
            bound = self._bound(definition.node, given, keywords, lambda name: self.outside(definition, f"={name}"))
            return self.call_copy(Body(definition, definition.node), bound)

        return chained(target.derivatives, function, partial(derived, self))(arguments)

    def _instance(self, maker: Any, arguments: Sequence[Code], keywords: Mapping[str, Code]) -> Code:
        """A named tuple or a dataclass, if making one only stores its fields."""
        names = getattr(maker, "_fields", None) or tuple([field.name for field in dataclasses.fields(maker)])
        signature = inspect.signature(maker)
        if hasattr(maker, "__post_init__") or {*signature.parameters} != {*names}:
            raise Refused(f"making a `{maker.__name__}` does more than store its fields")
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as failure:
            raise Refused(f"`{maker.__name__}`: {failure}") from None
        items = [given.get(name) or self.outside(signature.parameters[name], "default") for name in names]
        return tuple_code(items, k.Form(maker, names))

    def _bound(
        self,
        node: scopes.Inner,
        arguments: Sequence[Code],
        keywords: Mapping[str, Code],
        default: Callable[[str], Code],
    ) -> dict[str, Code]:
        signature = signature_of(node)
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as failure:
            raise Refused(f"{self._called()} is not translated with these arguments: {failure}") from None
        bound = {}
        for name, parameter in signature.parameters.items():
            if parameter.kind == parameter.VAR_POSITIONAL:
                bound[name] = tuple_code(given.get(name, ()))
            elif parameter.kind == parameter.VAR_KEYWORD:
                bound[name] = dict_code(given.get(name, {}))
            else:
                bound[name] = given.get(name) or default(name)
        return bound


def default_name(node: scopes.Inner, name: str) -> str:
    """Under which an inner function captures the value of a default."""
    return f"{name}={node.lineno}:{node.col_offset}"


def signature_of(node: scopes.Inner) -> inspect.Signature:
    """Each default is None in it."""
    own, parameter, optional = node.args, inspect.Parameter, scopes.defaults(node)
    groups = [
        (own.posonlyargs, parameter.POSITIONAL_ONLY),
        (own.args, parameter.POSITIONAL_OR_KEYWORD),
        (filter(None, [own.vararg]), parameter.VAR_POSITIONAL),
        (own.kwonlyargs, parameter.KEYWORD_ONLY),
        (filter(None, [own.kwarg]), parameter.VAR_KEYWORD),
    ]
    return inspect.Signature(
        [
            parameter(each.arg, kind, default=None if each.arg in optional else parameter.empty)
            for group, kind in groups
            for each in group
        ]
    )
