"""The derivative primitives in the interpreter: tag the input, run the function once, and read the result."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from nablam.lang.diagnostics import Fault
from nablam.runtime.machine import Machine
from nablam.runtime.tagged import Call, Dual, Node, Number, Tagged, below, live, seed
from nablam.runtime.values import Value


def map_floats(leaf: Callable[[Number], Value], value: Value) -> Value:
    """A copy of data, with `leaf` of each float, from left to right."""
    if isinstance(value, float | Tagged):
        return leaf(live(value))
    if isinstance(value, list | tuple):
        return type(value)([map_floats(leaf, part) for part in value])
    return value


def floats_of(value: Value) -> list[Number]:
    floats: list[Number] = []
    map_floats(floats.append, value)
    return floats


def matching(given: list[Number], count: int, name: str, owner: str) -> list[Number]:
    if len(given) != count:
        raise Fault(f"{name} holds {len(given)} floats, but {owner} holds {count}")
    return given


@contextmanager
def running(machine: Machine) -> Iterator[Call]:
    machine.derivative_calls += 1
    call = Call(machine.derivative_calls)
    try:
        yield call
    finally:
        call.alive = False


def jvp(machine: Machine, arguments: Sequence[Value], depth: int) -> Value:
    f, x, d_x = arguments
    tangents = iter(matching(floats_of(d_x), len(floats_of(x)), "the tangent", "the input"))
    with running(machine) as call:
        y = machine.call(f, [map_floats(lambda v: Dual(call, v, next(tangents)), x)], depth)
        d_y = map_floats(lambda v: v.tangent if isinstance(v, Dual) and v.call is call else 0.0, y)
        return map_floats(lambda v: below(v, call), y), d_y


def vjp(machine: Machine, arguments: Sequence[Value], depth: int) -> Value:
    f, x, d_y = arguments
    cotangents = floats_of(d_y)
    with running(machine) as call:
        inputs = map_floats(lambda v: Node(call, v), x)
        nodes, shape = floats_of(inputs), map_floats(lambda _: 0.0, x)
        y = machine.call(f, [inputs], depth)
        outputs = floats_of(y)
        for output, amount in zip(
            outputs, matching(cotangents, len(outputs), "the cotangent", "the result"), strict=True
        ):
            seed(output, call, amount)
        y = map_floats(lambda v: below(v, call), y)
    while call.tape:
        call.tape.pop()()
    adjoints = iter([node.adjoint for node in nodes if isinstance(node, Node)])
    return y, map_floats(lambda _: next(adjoints), shape)
