"""Custom rules and checkpoints in the interpreter."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf

from nablam.lang import messages
from nablam.lang.diagnostics import Error, Span
from nablam.lang.primitives.arithmetic import times
from nablam.runtime.machine import Machine
from nablam.runtime.reference.derivatives import copy, floats_of, map_floats, pairs, pull, refill, tangents
from nablam.runtime.reference.series import Series
from nablam.runtime.reference.tagged import Call, Dual, Number, Tagged, Taped, below, real, seed
from nablam.runtime.values import Value

Linear = Callable[[list[Number]], list[Number]]


def checkpoint(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    """Recomputing changes no result, so the meaning of a checkpoint is a plain call."""
    return machine.call(arguments[0], arguments[1:], depth)


def custom(name: str, machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    """The innermost call that `x` depends on uses the rule, and leaves the value to the calls around it."""
    f, rule, x = arguments
    inputs = floats_of(x)
    top = max([v for v in inputs if isinstance(v, Tagged)], key=lambda v: v.call.tag, default=None)
    if name == "_smooth_vjp" and not isinstance(top, Taped):
        return machine.call(f, [x], depth)
    if top is None:
        before = [call.uses for call in machine.running]
        y = copy(machine.call(f, [copy(x)], depth))
        if before != [call.uses for call in machine.running]:
            raise Error("derivative", messages.CAPTURED, span)
        return y
    if isinstance(top, Series):
        raise Error("derivative", messages.NO_SERIES, span)
    call, values = top.call, map_floats(lambda v: below(v, top.call), x)
    y, forward = custom(name, machine, [f, rule, values], depth, span), name == "custom_jvp"
    taken, given, mismatch = (values, y, messages.FORWARD_RULE) if forward else (y, values, messages.RULE)

    def linear(changes: list[Number]) -> list[Number]:
        result = machine.call(rule, [copy(values), copy(y), refill(taken, changes)], depth)
        return [amount for amount, _ in pairs(result, given, mismatch, span)]

    def along(changes: list[Number]) -> list[Number]:
        if forward == isinstance(top, Dual):
            return linear(changes)
        probe = [1.0 + 0.6180339887498949 * count % 1.0 for count in range(1, len(floats_of(taken)) + 1)]
        value, transposed = pull(machine, linear, probe, changes, mismatch, span)
        if not _is_linear(linear, probe, *[[real(v) for v in each] for each in (value, changes, transposed)]):
            raise Error("derivative", messages.NOT_LINEAR[name], span)
        return floats_of(transposed)

    if isinstance(top, Dual):
        d_x = floats_of(tangents(x, call))
        with _paused([other for other in machine.running if other.tag >= call.tag and other.alive]):
            d_y = along(d_x)
        return refill(y, [Dual(call, v, d_v) for v, d_v in zip(floats_of(y), d_y, strict=True)])

    def back() -> None:
        for v, amount in zip(inputs, along([v.adjoint for v in taped]), strict=True):
            seed(v, call, amount)

    taped = [Taped(call, v) for v in floats_of(y)]
    call.tape.append(back)
    return refill(y, taped)


def _is_linear(rule: Linear, probe: list[float], value: list[float], change: list[float], given: list[float]) -> bool:
    """The test that `passes/ad/floats.nab` describes."""

    def differ(gap: float, size: float, slack: float = 0.0) -> bool:
        return 1e-3 * size + slack < abs(gap) < inf

    slack = 1e-5 * min(1.0, max(map(abs, value), default=0.0))
    for scale in (1024.0, -1024.0):
        scaled = zip(rule([scale * v for v in probe]), value, strict=True)
        if any(differ(real(v) / scale - wanted, abs(wanted), slack) for v, wanted in scaled):
            return False
    terms = [*map(times, change, value), *[-v * at for v, at in zip(given, probe, strict=True)]]
    return not differ(sum(terms), sum(map(abs, terms)) + 1e-3 * sum(map(abs, change)))


@contextmanager
def _paused(calls: list[Call]) -> Iterator[None]:
    """To a rule, what it captures from its own call, or from one inside that, is a constant."""
    for call in calls:
        call.alive = False
    try:
        yield
    finally:
        for call in calls:
            call.alive = True
