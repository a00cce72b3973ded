"""The primitives as nodes: Python closures that read their operands from slots of a frame."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from nablam.lang.diagnostics import Error, Fault, Span
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.primitives import CUSTOM, Primitive
from nablam.lang.primitives.arithmetic import wrap
from nablam.runtime import control, host, models, world
from nablam.runtime.exceptions import failure, raise_saying, sealed
from nablam.runtime.machine import LARGEST_ARRAY, Machine
from nablam.runtime.reference import derivatives, rules, tagged
from nablam.runtime.trap import trapping
from nablam.runtime.values import Frame, Node, Value, items_of

HIGHER_ORDER: Mapping[str, Callable[[Machine, Sequence[Value], int, Span], Value]] = {
    "shift": control.shift,
    "reset": control.reset,
    "_raise": raise_saying,
    "flatten": models.flatten,
    "unflatten": models.unflatten,
    "jvp": derivatives.jvp,
    "vjp": derivatives.vjp,
    "derivatives": derivatives.derivatives,
    "_forward": derivatives.forward,
    "_backward": derivatives.backward,
    "checkpoint": rules.checkpoint,
    **{name: partial(rules.custom, name) for name in CUSTOM},
}


def checked_size(size: int, span: Span) -> int:
    if size < 0:
        raise failure("Array.make", f"an array cannot have the size {size}", span)
    if size > LARGEST_ARRAY:
        hint = "if this is a loop, its gradient needs the array, to save a value at each turn"
        raise Error("runtime", f"an array of {size} items is too large: the limit is {LARGEST_ARRAY}", span, hint)
    return size


def _out_of_bounds(array: list[Value], index: int, span: Span) -> Error:
    return failure(".()", f"index {index} is out of bounds for an array of length {len(array)}", span)


def primitive_node(row: Primitive, slots: Sequence[int], span: Span, machine: Machine, on_tagged: bool) -> Node:
    """With `on_tagged`, some operand is a float that may carry the tags of derivative calls."""
    if row.name in HIGHER_ORDER:
        return _higher_order_node(row.name, slots, span, machine)
    node = _frequent_node(row.name, slots, span)
    node = node or _general_node(row.name, row.run or _function(row.name, machine, span), slots, span)
    if on_tagged and row.run:
        node = _tagged_node(node, row, slots, span)
    return trapping(node, row, slots, span, machine) if machine.trap_nan and row.partials else node


def adding_node(slots: Sequence[int], span: Span) -> Node:
    array, index, amount = slots

    def add_in_place(frame: Frame) -> None:
        if not 0 <= frame[index] < len(frame[array]):
            raise _out_of_bounds(frame[array], frame[index], span)
        frame[array][frame[index]] += frame[amount]

    return add_in_place


def _higher_order_node(name: str, slots: Sequence[int], span: Span, machine: Machine) -> Node:
    """It calls a function, so a recursion can go through it and through no other call."""
    run = HIGHER_ORDER[name]

    def call(frame: Frame) -> Value:
        machine.descend(frame[0], span)
        operands = [frame[slot] for slot in slots]
        if name in CUSTOM:
            operands[1] = sealed(machine, operands[1])
        try:
            return run(machine, operands, frame[0], span)
        except Fault as fault:
            raise Error("runtime", str(fault), span) from None

    return call


def _tagged_node(plain: Node, row: Primitive, slots: Sequence[int], span: Span) -> Node:
    a, b = slots[0], slots[-1]
    slow = _general_node(row.name, lambda *operands: tagged.apply(row, operands), slots, span)
    return lambda frame: plain(frame) if type(frame[a]) is float and type(frame[b]) is float else slow(frame)


def _general_node(name: str, run: Callable[..., Value], slots: Sequence[int], span: Span) -> Node:
    a, b = slots[0] if slots else 0, slots[-1] if slots else 0

    def located(fault: Fault, frame: Frame) -> Error:
        return failure(name, str(fault), span, [frame[slot] for slot in slots])

    def unary(frame: Frame) -> Value:
        try:
            return run(frame[a])
        except Fault as fault:
            raise located(fault, frame) from None

    def binary(frame: Frame) -> Value:
        try:
            return run(frame[a], frame[b])
        except Fault as fault:
            raise located(fault, frame) from None

    def wide(frame: Frame) -> Value:
        try:
            return run(*[frame[slot] for slot in slots])
        except Fault as fault:
            raise located(fault, frame) from None

    return wide if len(slots) > 2 else binary if len(slots) == 2 else unary


def _function(name: str, machine: Machine, span: Span) -> Callable[..., Value]:
    """The primitives that need the machine or know how values are represented."""

    def fail(message: str) -> None:
        raise Fault(message)

    def refuse(message: str) -> None:
        raise Error("derivative", message, span)

    functions: dict[str, Callable[..., Value]] = {
        "failwith": fail,
        "_fatal": fail,
        "derivative_error": refuse,
        "String.concat": lambda separator, texts: separator.join(items_of(texts)),
        "Array.make": lambda size, item: [item] * checked_size(size, span),
        "Array.of_list": items_of,
        "Array.length": len,
    }
    if name in host.OPERATIONS:
        return lambda operand: host.OPERATIONS[name](machine.host, operand)
    return functions.get(name) or world.functions(machine)[name]


def _frequent_node(name: str, slots: Sequence[int], span: Span) -> Node | None:
    """Nodes of their own for the operations that inner loops are made of, which saves a Python call each."""
    a, b, c = (*slots, 0, 0, 0)[:3]

    def add(frame: Frame) -> Value:
        total = frame[a] + frame[b]
        return total if SMALLEST_INT <= total <= LARGEST_INT else wrap(total)

    def subtract(frame: Frame) -> Value:
        total = frame[a] - frame[b]
        return total if SMALLEST_INT <= total <= LARGEST_INT else wrap(total)

    def times(frame: Frame) -> Value:
        product = frame[a] * frame[b]
        return product if product == product or (frame[a] and frame[b]) else 0.0

    def assign(frame: Frame) -> None:
        frame[a][0] = frame[b]

    def get(frame: Frame) -> Value:
        if 0 <= frame[b] < len(frame[a]):
            return frame[a][frame[b]]
        raise _out_of_bounds(frame[a], frame[b], span)

    def put(frame: Frame) -> None:
        if not 0 <= frame[b] < len(frame[a]):
            raise _out_of_bounds(frame[a], frame[b], span)
        frame[a][frame[b]] = frame[c]

    nodes: dict[str, Node] = {
        **{"+": add, "-": subtract, "times": times, ":=": assign, ".()": get, ".()<-": put},
        "+.": lambda frame: frame[a] + frame[b],
        "-.": lambda frame: frame[a] - frame[b],
        "*.": lambda frame: frame[a] * frame[b],
        "=": lambda frame: frame[a] == frame[b],
        "<": lambda frame: frame[a] < frame[b],
        ">": lambda frame: frame[a] > frame[b],
        "~-.": lambda frame: -frame[a],
        "ref": lambda frame: [frame[a]],
        "!": lambda frame: frame[a][0],
    }
    return nodes.get(name)
