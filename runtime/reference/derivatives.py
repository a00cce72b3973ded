"""The derivative primitives in the interpreter: tag the input, run the function once, and read the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nablam.lang import messages
from nablam.lang.diagnostics import Error, Fault, Span
from nablam.lang.messages import Mismatch
from nablam.runtime.control import RESUME
from nablam.runtime.machine import Machine
from nablam.runtime.reference.series import Series, derivatives_of
from nablam.runtime.reference.tagged import Call, Dual, Number, Tagged, Taped, below, live, seed
from nablam.runtime.values import Cell, Closure, Value


def map_floats(leaf: Callable[[Number], Value], value: Value) -> Value:
    """A copy of data or of a closure, with `leaf` of each float, from left to right."""
    if isinstance(value, float | Tagged):
        return leaf(live(value))
    if type(value) in (list, tuple):
        return type(value)([map_floats(leaf, part) for part in value])
    if isinstance(value, Closure) and value.code is not RESUME:
        return Closure(value.code, map_floats(leaf, value.arguments), value.rest)
    if isinstance(value, Closure | Cell) or callable(value):
        raise Fault(messages.NO_MODEL)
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
        return map_floats(lambda v: below(v, call), y), tangents(y, call)


def tangents(value: Value, call: Call) -> Value:
    return map_floats(lambda v: v.tangent if isinstance(v, Dual) and v.call is call else 0.0, value)


def vjp(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    f, x, d_y = arguments
    return pull(machine, lambda x: machine.call(f, [x], depth), x, copy(d_y), messages.COTANGENT, span)


def pull(machine: Machine, f: Callable[[Value], Value], x: Value, d_y: Value, mismatch: Mismatch, span: Span) -> Value:
    with running(machine) as call:
        shape, taped = copy(x), [Taped(call, v) for v in floats_of(x)]
        y = f(refill(shape, taped))
        for amount, output in pairs(d_y, y, mismatch, span):
            seed(output, call, amount)
        y = map_floats(lambda v: below(v, call), y)
    while call.tape:
        call.tape.pop()()
    return y, refill(shape, [v.adjoint for v in taped])


def forward(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    """The tape is a Python function."""

    (f, x), busy, numbers = arguments, False, list[Taped]()

    def back(d_y: Value, span: Span) -> Value:
        nonlocal busy
        if busy:
            raise Error("derivative", messages.REENTERED, span)
        for number in numbers:
            number.adjoint = 0.0
        for (amount, _), output in zip(pairs(d_y, outputs, messages.COTANGENT, span), outputs, strict=True):
            seed(output, call, amount)
        busy = True
        try:
            for step in reversed(call.tape):
                step()
        finally:
            busy = False
        return refill(shape, [v.adjoint for v in taped])

    with running(machine) as call:
        call.numbers = numbers
        shape, taped = copy(x), [Taped(call, v) for v in floats_of(x)]
        y = machine.call(f, [refill(shape, taped)], depth)
        outputs = floats_of(y)
        return map_floats(lambda v: below(v, call), y), back


def backward(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    return arguments[0](arguments[1], span)


def derivatives(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    f, x, order = arguments
    if not 0 <= order <= messages.HIGHEST_ORDER:
        raise Error("runtime", f"{messages.ORDER}{order}", span)
    with running(machine) as call:
        zeros: list[Number] = [0.0] * order
        inputs = Series(call, [live(x), 1.0, *zeros[1:]]) if order else x
        return [*derivatives_of(live(machine.call(f, [inputs], depth)), call), *zeros][: order + 1]
