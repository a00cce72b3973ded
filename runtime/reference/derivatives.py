"""The derivative primitives in the interpreter: tag the input, run the function once, and read the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nablam.lang import messages
from nablam.lang.diagnostics import Error, Span
from nablam.lang.messages import Mismatch
from nablam.runtime.machine import Machine
from nablam.runtime.reference.series import Series, derivatives_of
from nablam.runtime.reference.tagged import Call, Dual, Number, Tagged, Taped, below, live, seed
from nablam.runtime.values import Value


def map_floats(leaf: Callable[[Number], Value], value: Value) -> Value:
    """A copy of data, with `leaf` of each float, from left to right."""
    if isinstance(value, float | Tagged):
        return leaf(live(value))
    if isinstance(value, list | tuple):
        return type(value)([map_floats(leaf, part) for part in value])
    return value


def copy(value: Value) -> Value:
    return map_floats(lambda v: v, value)


def floats_of(value: Value) -> list[Number]:
    floats: list[Number] = []
    map_floats(floats.append, value)
    return floats


def pairs(given: Value, owner: Value, mismatch: Mismatch, span: Span) -> list[tuple[Number, Number]]:
    """The floats of two values, side by side."""
    first, second = floats_of(given), floats_of(owner)
    if len(first) != len(second):
        raise Error("runtime", f"{mismatch[0]}{len(first)} and {len(second)}{mismatch[1]}", span)
    return list(zip(first, second, strict=True))


def refill(shape: Value, floats: Sequence[Number]) -> Value:
    supply = iter(floats)
    return map_floats(lambda _: next(supply), shape)


@contextmanager
def running(machine: Machine) -> Iterator[Call]:
    machine.derivative_calls += 1
    call = Call(machine.derivative_calls)
    machine.running.append(call)
    try:
        yield call
    finally:
        machine.running.pop().alive = False


def jvp(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    f, x, d_x = arguments
    with running(machine) as call:
        inputs = refill(x, [Dual(call, v, d_v) for d_v, v in pairs(d_x, x, messages.TANGENT, span)])
        y = machine.call(f, [inputs], depth)
        return map_floats(lambda v: below(v, call), y), _tangents(y, call)


def _tangents(value: Value, call: Call) -> Value:
    return map_floats(lambda v: v.tangent if isinstance(v, Dual) and v.call is call else 0.0, value)


def vjp(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    f, x, d_y = arguments
    return _pull(machine, lambda x: machine.call(f, [x], depth), x, copy(d_y), messages.COTANGENT, span)


def _pull(machine: Machine, f: Callable[[Value], Value], x: Value, d_y: Value, mismatch: Mismatch, span: Span) -> Value:
    with running(machine) as call:
        shape, taped = copy(x), [Taped(call, v) for v in floats_of(x)]
        y = f(refill(shape, taped))
        for amount, output in pairs(d_y, y, mismatch, span):
            seed(output, call, amount)
        y = map_floats(lambda v: below(v, call), y)
    while call.tape:
        call.tape.pop()()
    return y, refill(shape, [v.adjoint for v in taped])


def derivatives(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    f, x, order = arguments
    if not 0 <= order <= messages.HIGHEST_ORDER:
        raise Error("runtime", f"{messages.ORDER}{order}", span)
    with running(machine) as call:
        zeros: list[Number] = [0.0] * order
        inputs = Series(call, [live(x), 1.0, *zeros[1:]]) if order else x
        return [*derivatives_of(live(machine.call(f, [inputs], depth)), call), *zeros][: order + 1]


def checkpoint(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    """Recomputing changes no result, so the meaning of a checkpoint is a plain call."""
    return machine.call(arguments[0], arguments[1:], depth)


def custom_vjp(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    """The innermost call that `x` depends on uses the rule, and leaves the value to the calls around it."""
    f, rule, x = arguments
    inputs = floats_of(x)
    top = max([v for v in inputs if isinstance(v, Tagged)], key=lambda v: v.call.tag, default=None)
    if top is None:
        before = [call.uses for call in machine.running]
        y = copy(machine.call(f, [copy(x)], depth))
        if before != [call.uses for call in machine.running]:
            raise Error("derivative", messages.CAPTURED, span)
        return y
    if isinstance(top, Series):
        raise Error("derivative", messages.NO_SERIES, span)
    call, values = top.call, map_floats(lambda v: below(v, top.call), x)
    y = custom_vjp(machine, [f, rule, values], depth, span)

    def pullback(d_y: Value) -> list[Number]:
        d_x = machine.call(rule, [copy(values), copy(y), d_y], depth)
        return [amount for amount, _ in pairs(d_x, values, messages.RULE, span)]

    if isinstance(top, Dual):
        tangents, ones = _tangents(x, call), map_floats(lambda _: 1.0, y)
        with _paused([other for other in machine.running if other.tag >= call.tag and other.alive]):
            _, d_y = _pull(machine, pullback, ones, tangents, messages.RULE, span)
        return refill(y, [Dual(call, v, d_v) for v, d_v in zip(floats_of(y), floats_of(d_y), strict=True)])

    def back() -> None:
        for v, amount in zip(inputs, pullback(refill(y, [v.adjoint for v in taped])), strict=True):
            seed(v, call, amount)

    taped = [Taped(call, v) for v in floats_of(y)]
    call.tape.append(back)
    return refill(y, taped)


@contextmanager
def _paused(calls: list[Call]) -> Iterator[None]:
    """To a rule, what it captures from its own call, or from one inside that, is a constant."""
    for call in calls:
        call.alive = False
    yield
    for call in calls:
        call.alive = True
