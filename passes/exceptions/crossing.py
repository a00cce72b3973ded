"""How an exception gets past a primitive that runs a function: `reset`, `shift`, a derivative call or a rule."""

from collections.abc import Iterator
from functools import partial

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Const, Var
from nablam.lang.diagnostics import Notice
from nablam.lang.primitives import CUSTOM, DERIVATIVES
from nablam.lang.types import BOOL, EXN, FLOAT, INT, STRING, UNIT, Type, arrow, holding, uncurry
from nablam.passes.analysis.flow import PARAMETER, RESULT, arrows
from nablam.passes.exceptions.handlers import Handlers
from nablam.passes.exceptions.outcomes import RAISED, Outcomes

_SOME_SCALAR: dict[Type, c.Scalar] = {INT: 0, FLOAT: 0.0, BOOL: False, STRING: "", UNIT: None}


def direct(code: Outcomes, operand: Atom) -> Atom:
    """An operand of a primitive, as a function that gives no outcome."""
    sets = arrows(code.flow.shape(operand))
    if not any(shape in code.serious for shape in sets):
        return code.atom(operand)
    return code.wrapped("barrier", sets, partial(code.settled, sets[0], code.atom(operand)))


def reset(code: Outcomes, binding: Binding) -> Atom:
    """If an exception can leave a `reset`, all answers of its type are outcomes."""
    shape, body = code.flow.shape(binding.arguments[0]), code.atom(binding.arguments[0])
    raises, wanted = shape in code.serious, binding.target.type in code.serious
    if raises != wanted:
        body = code.local("body", [Var("", UNIT)], partial(_answer, code, body, NOTHING, raises, wanted))
    return code.emit(binding.operator, [body], body.type.arguments[RESULT])


def _answer(code: Outcomes, body: Atom, argument: Atom, raises: bool, wanted: bool) -> Atom:
    return code.convert(code.apply(body, argument), raises, wanted)


def shift(code: Outcomes, binding: Binding) -> Atom:
    shape, body = code.flow.shape(binding.arguments[0]), code.atom(binding.arguments[0])
    resumption, wanted = shape.item(PARAMETER), shape.type.arguments[RESULT] in code.serious
    if not wanted == (shape in code.serious) == (resumption in code.serious):
        answer, user = code.types.type(shape.item(RESULT)), body
        k = Var("k", arrow([code.type_of(binding.target)], code.outcome(answer) if wanted else answer))

        def adapted() -> Atom:
            own = code.adapt(resumption, 1, partial(code.apply, k), wanted)
            return _answer(code, user, k if k.type == own.type else own, shape in code.serious, wanted)

        body = code.local("body", [k], adapted)
    return code.emit(binding.operator, [body], code.type_of(binding.target))


def leave(code: Outcomes, binding: Binding) -> Atom:
    """A derivative call, rule or checkpoint whose function can raise, as an outcome.

    The function returns a stand-in. The exception leaves through a cell, and so outlives the call as anything does.
    """
    assert isinstance(binding.operator, c.Prim)
    name, (function, *others) = binding.operator.name, binding.arguments
    (input_, result), type_ = function.type.arguments, code.outcome(code.type_of(binding.target))
    if name == "checkpoint" and not holding(code.types.variants, "->", "ref", "_tape")(type_):
        return code.emit(binding.operator, code.arguments(binding), type_)  # With no cell, it can still recompute.
    left = code.named("left", lambda: code.prim("ref", code.returned(NOTHING)))
    x, operands = Var("x", input_), [direct(code, other) for other in others]

    def escape(*fields: Atom) -> Atom:
        code.prim(":=", left, code.construct(code.outcome(UNIT), RAISED, *fields))
        return operands[-1] if name == "vjp" else _stand_in(code, result)  # The cotangent has the right shape.

    own = code.local("guarded", [x], lambda: code.split(code.apply(code.atom(function), x), lambda y: y, escape, "y"))
    if name in CUSTOM:
        operands[0] = _guarded_rule(code, operands[0], left, forward=name == "custom_jvp")
    value = code.emit(binding.operator, [own, *operands], code.type_of(binding.target))
    return code.bind(code.prim("!", left), lambda _: code.returned(value), type_)


def lost_slopes(handlers: Handlers) -> Iterator[Notice]:
    """No rule says how the floats in an exception depend on `x`. That matters if some handler takes them out."""
    program = handlers.flow.program
    rules = [rule for rule in c.applications(CUSTOM, *program.bodies) if rule in handlers.serious]
    if not rules or DERIVATIVES.isdisjoint(c.primitives_in(*program.bodies)):
        return
    has_float, used = holding(program.variants, "float", "->"), set(c.uses(*program.bodies))
    opened = {
        tag
        for match in c.walk(*program.bodies)
        if isinstance(match.operator, c.Match) and match.arguments[0].type == EXN
        for tag, case in zip(match.operator.tags, match.blocks, strict=True)
        if tag is not None and any(field in used and has_float(field.type) for field in case.parameters)
    }
    for span, tag in {(rule.span, tag): None for rule in rules for tag in opened if handlers.serious[rule] >> tag & 1}:
        name = program.variants[EXN.name].constructors[tag].name
        message = f"the floats that `{name}` carries out of the function of this custom rule have the derivative 0"
        yield Notice(message, span, "return them, in a `result` say, and let the rule give their derivative")


def _guarded_rule(code: Outcomes, rule: Atom, left: Atom, forward: bool) -> Atom:
    """A rule must not see the stand-in."""
    types, result = uncurry(rule.type)
    x, y, change = map(Var, ("x", "y", "change"), types)

    def zeros(*_: Atom) -> Atom:
        return code.call(code.linker.function("no_change", code.span, result, copy=rule), y if forward else x)

    def body() -> Atom:
        return code.split(code.prim("!", left), lambda _: code.apply(rule, x, y, change), zeros)

    return code.local("rule", [x, y, change], body)


def _stand_in(code: Outcomes, type_: Type, around: tuple[Type, ...] = ()) -> Atom:
    """Some value of a type of data."""
    if type_ in _SOME_SCALAR:
        return Const(_SOME_SCALAR[type_])
    if type_.name == "array":
        return code.emit(c.MakeArray(), (), type_)
    if type_.name == "*":
        return code.pack([_stand_in(code, part, around) for part in type_.arguments])
    if (tag := _finite_tag(code, type_, around)) is None:
        return code.uncaught((), type_)
    fields = code.flow.program.fields(type_, tag)
    return code.construct(type_, tag, *[_stand_in(code, field, (*around, type_)) for field in fields])


def _finite_tag(code: Outcomes, variant: Type, around: tuple[Type, ...]) -> int | None:
    """A constructor that can do without the variants that it is inside of."""

    def is_finite(type_: Type) -> bool:
        if type_.name not in program.variants:
            return type_.name != "*" or all(map(is_finite, type_.arguments))
        return type_ not in (*around, variant) and _finite_tag(code, type_, (*around, variant)) is not None

    program = code.flow.program
    tags = range(len(program.variants[variant.name].constructors))
    return next((tag for tag in tags if all(map(is_finite, program.fields(variant, tag)))), None)
