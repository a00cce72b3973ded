"""The checker of the core IR: scopes and types."""

from collections.abc import Sequence
from typing import assert_never

from nablam.lang import core as c
from nablam.lang.diagnostics import CompilerBug
from nablam.lang.primitives import COMPARISONS, PRIMITIVES
from nablam.lang.types import (
    BOOL,
    BUILTIN_ARITIES,
    FLOAT,
    INT,
    SCALARS,
    UNIT,
    Type,
    array_of,
    arrow,
    match_type,
    names_in,
    tuple_of,
)

_REMOVED_EARLIER = frozenset({"show", "print", "map_floats", "map2_floats", "&&", "||", "|>", "@@", "assert"})


def check(program: c.Program) -> None:
    """Raise `CompilerBug` unless every name is bound once and used in its scope, and every binding is well typed."""
    checker = _Checker(program)
    for name, variant in program.variants.items():
        checker.known([Type(n) for n in variant.mentions() if n not in variant.parameters], f"the type {name}")
    checker.functions(list(program.functions), list(program.functions.values()))
    checker.block(program.main)


class _Checker:
    def __init__(self, program: c.Program) -> None:
        self.program = program
        self.scope: set[c.Var | c.Function] = set()
        self.seen: set[c.Var | c.Function] = set()
        self.types: set[Type] = set()

    def known(self, types: Sequence[Type], where: str) -> None:
        for name in names_in(types):
            if name not in self.program.variants and name not in BUILTIN_ARITIES and name not in ("*", "->"):
                raise CompilerBug(f"{where} mentions the undeclared type {name}")

    def bind(self, named: c.Var | c.Function) -> None:
        if named in self.seen:
            raise CompilerBug(f"`{named.name}` is bound twice")
        if named.type not in self.types:
            self.known([named.type], f"`{named.name}`")
            self.types.add(named.type)
        self.seen.add(named)
        self.scope.add(named)

    def use(self, used: c.Atom | c.Function) -> Type:
        if not isinstance(used, c.Const) and used not in self.scope:
            raise CompilerBug(f"`{used.name}` of type {used.type} is used outside its scope")
        return used.type

    def functions(self, functions: Sequence[c.Function], bodies: Sequence[c.Block]) -> None:
        for function in functions:
            self.bind(function)
        for function, body in zip(functions, bodies, strict=True):
            if not function.parameters or self.block(body) != (function.parameters, function.result):
                raise CompilerBug(f"the body of `{function.name}` does not have its type, {function.type}")

    def block(self, block: c.Block) -> tuple[tuple[Type, ...], Type]:
        for parameter in block.parameters:
            self.bind(parameter)
        for binding in block.bindings:
            if not self.well_typed(binding):
                operands = ", ".join(str(argument.type) for argument in binding.arguments)
                what = f"`{binding.operator.name}`" if isinstance(binding.operator, c.Prim) else binding.operator
                raise CompilerBug(f"{binding.span}: {what} of ({operands}) does not give {binding.target.type}")
            self.bind(binding.target)
        result = self.use(block.result)
        self.scope.difference_update(block.parameters)
        for binding in block.bindings:
            self.scope.remove(binding.target)
            if isinstance(binding.operator, c.Define):
                self.scope.difference_update(binding.operator.functions)
        return tuple([parameter.type for parameter in block.parameters]), result

    def well_typed(self, binding: c.Binding) -> bool:
        operator, result = binding.operator, binding.target.type
        types = [self.use(argument) for argument in binding.arguments]
        if isinstance(operator, c.Define):
            self.functions(operator.functions, binding.blocks)
            return result == UNIT and not types
        blocks = [self.block(block) for block in binding.blocks]
        if blocks and not isinstance(operator, c.If | c.Match | c.Loop | c.While | c.Generate | c.Try | c.Region):
            return False
        variants = self.program.variants
        match operator:
            case c.Prim(name):
                return _fits_primitive(name, types, result)
            case c.MakeTuple():
                return len(types) > 1 and result == tuple_of(types)
            case c.MakeArray():
                return result.name == "array" and all(array_of(type_) == result for type_ in types)
            case c.Field(index):
                return len(types) == 1 and types[0].name == "*" and types[0].arguments[index : index + 1] == (result,)
            case c.Construct(tag):
                declared = result.name in variants and tag < len(variants[result.name].constructors)
                return declared and self.program.fields(result, tag) == tuple(types)
            case c.Call(function) | c.Closure(function):
                saturated = len(types) == len(function.parameters)
                kind_fits = len(types) <= len(function.parameters) and saturated == isinstance(operator, c.Call)
                return kind_fits and self.use(function) == arrow(types, result)
            case c.Apply():
                return len(types) > 1 and types[0] == arrow(types[1:], result)
            case c.If():
                return types == [BOOL] and blocks == [((), result)] * 2
            case c.Match(tags):
                if len(types) != 1 or types[0].name not in variants or len(set(tags)) != len(tags) or None in tags[:-1]:
                    return False
                every = set(range(len(variants[types[0].name].constructors)))
                covers = set(tags) == every or (None in tags and set(tags[:-1]) <= every)
                return covers and blocks == [
                    (() if t is None else self.program.fields(types[0], t), result) for t in tags
                ]
            case c.Loop(step):
                states = types[2:]
                counts = types[:2] == [INT, INT] and abs(step) == 1 and isinstance(operator, c.For) == (not states)
                return counts and blocks == [((INT, *states), result)] and result == tuple_of(states)
            case c.Try():
                value = blocks[0][1] if blocks else UNIT
                return not types and blocks == [((), value), ((value,), result), ((Type("exn"),), result)]
            case c.Region("#keep"):
                return result.name == "->" and blocks == [(result.arguments[:1], UNIT), ((), result.arguments[1])]
            case c.Region(name):
                if name in ("#track", "#adjoint"):
                    return types == [result] and blocks == [((), result)]
                known = name in ("#run", "#plain") or (name == "#defer" and result == UNIT)
                return known and not types and blocks == [((), result)]
            case c.While():
                return not types and blocks == [((), BOOL), ((), UNIT)] and result == UNIT
            case c.Generate():
                return types == [INT] and result.name == "array" and blocks == [((INT,), result.arguments[0])]
            case _:
                assert_never(operator)


def _fits_primitive(name: str, types: list[Type], result: Type) -> bool:
    row = PRIMITIVES.get(name)
    instance: dict[str, Type] = {"'n": INT, "'d": FLOAT} if name == "stop_gradient" else {"'n": INT}
    if not row or name in _REMOVED_EARLIER or len(types) != row.arity:
        return False
    return match_type(row.type, arrow(types, result), instance) and (name not in COMPARISONS or types[0] in SCALARS)
