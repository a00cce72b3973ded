"""Exceptions in the interpreter. A raised one is the runtime error that it will be if no handler catches it."""

from collections.abc import Sequence

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.diagnostics import Error, Span
from nablam.lang.exceptions import raised_by
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import Constructor
from nablam.runtime.machine import Machine
from nablam.runtime.reference import tagged
from nablam.runtime.values import Capture, Closure, Code, Frame, Handler, Node, Raised, Value


def failure(primitive: str, message: str, span: Span, operands: Sequence[Value] = ()) -> Error:
    """The error of a primitive, which a handler can catch if its row says so."""
    if not (raises := raised_by(c.Prim(primitive))):
        return Error("runtime", message, span)
    fields = [operands[field] if isinstance(field, int) else field.value for field in raises.fields]
    return Raised((raises.tag, *fields), message, span)


def raise_node(exception: int, constructors: Sequence[Constructor], span: Span) -> Node:
    def describe(tag: int, *fields: Value) -> str:
        if tag >= len(constructors):  # The REPL has declared it since this code was made.
            return "uncaught exception"
        pieces = messages.uncaught(constructors[tag])
        return "".join(piece if isinstance(piece, str) else _shown(piece[0], fields[piece[1]]) for piece in pieces)

    def throw(frame: Frame) -> Value:
        value = frame[exception]
        raise Raised(value, lambda: describe(*value), span)

    return throw


def _shown(primitive: str, field: Value) -> str:
    run = PRIMITIVES[primitive].run
    assert run
    return str(run(tagged.real(field)))


def raise_saying(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    exception, message = arguments
    raise Raised(exception, lambda: machine.call(message, [None], 0), span)


def reraise_node(caught: int) -> Node:
    def throw(frame: Frame) -> Value:
        raise frame[caught]

    return throw


def try_node(body: Node, result: int, returned: Node, exception: int, raised: Node) -> Node:
    """The slot after `exception` gets the whole error, for a `raise` of that same exception."""

    def finish(frame: Frame, outcome: Value) -> Value:
        if type(outcome) is Raised:
            frame[exception : exception + 2] = outcome.exception, outcome
            return raised(frame)
        frame[result] = outcome
        return returned(frame)

    def attempt(frame: Frame) -> Value:
        try:
            outcome = body(frame)
        except Raised as caught:
            outcome = caught.with_traceback(None)
        except Capture as capture:
            capture.pieces.append((Handler(finish), frame))
            raise
        return finish(frame, outcome)

    return attempt


def sealed(machine: Machine, rule: Closure) -> Closure:
    """A custom rule runs at a time that depends on the mode, so no handler outside it can catch what it raises."""

    def run(frame: Frame) -> Value:
        try:
            return machine.call(rule, frame[1:], frame[0])
        except Raised as raised:
            raise raised.uncaught() from None

    code = Code(3)
    code.body = run
    return Closure(code, (), [])
