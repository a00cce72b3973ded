"""Delimited continuations in a direct-style interpreter.

`shift` raises `Capture`. On its way to the `reset`, each block and loop that it leaves adds how to go on from
there. A resumption runs those pieces on copies of their frames, so it can happen any number of times. The last argument
of both primitives is their answer type, as text.
"""

from collections.abc import Sequence

from nablam.lang.diagnostics import Error, Span
from nablam.lang.messages import NO_RESET, other_answer
from nablam.runtime.machine import Machine
from nablam.runtime.values import Capture, Closure, Code, Frame, Handler, Piece, Raised, Value

# Each piece with how many calls it lay below its `reset`, so that resuming does not hide a recursion from the limit.
# Linked, so that a continuation shares its tail with the one that it came from.
Rest = tuple[Piece, int, "Rest"] | None


def shift(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    body, answer = arguments
    if machine.due != answer:
        raise Error("runtime", other_answer(answer) + machine.due if machine.due else NO_RESET, span)
    raise Capture(body)


def reset(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    body, answer = arguments
    return _delimit(machine, answer, machine.enter(body, [None], depth + 1), None, depth + 1)


def _resume(frame: Frame) -> Value:
    depth, value, machine, answer, rest = frame
    return _delimit(machine, answer, value, rest, depth)


RESUME = Code(1)
RESUME.body = _resume


def _delimit(machine: Machine, answer: str, result: Value, rest: Rest, depth: int) -> Value:
    """Under a new `reset`, finish `result` and give it to `rest`."""
    outer, machine.due = machine.due, answer
    try:
        while type(result) is Code or rest:
            try:
                if result is RESUME and not rest:  # A resumption in tail position can use this same `reset`.
                    _, result, _, _, rest = machine.pending[0]
                elif type(result) is Code:
                    result = result.body(machine.pending[0])
                elif rest:
                    (go_on, frame), below, rest = rest
                    result = go_on([depth + below, *frame[1:]], result)
            except Raised as raised:
                while rest and type(rest[0][0]) is not Handler:
                    rest = rest[2]
                if not rest:
                    raise
                result = raised.with_traceback(None)
            except Capture as capture:
                for go_on, frame in reversed(capture.pieces):
                    rest = ((go_on, frame), frame[0] - depth, rest)
                continuation, rest = Closure(RESUME, (), [machine, answer, rest]), None
                result = machine.enter(capture.body, [continuation], depth)
    finally:
        machine.due = outer
    return result
