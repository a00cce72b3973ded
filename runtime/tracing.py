"""`--trace`: each call of a function on standard error, with its arguments and its result."""

import sys

from nablam.lang.core import Function
from nablam.lang.types import Variants
from nablam.runtime.display import display
from nablam.runtime.machine import Machine
from nablam.runtime.values import Code, Frame, Node, Value

DEEPEST = 30  # Calls that are indented.


def traced(body: Node, function: Function, variants: Variants, machine: Machine) -> Node:
    """A tail call of a function that is traced stays one, so its result is shown once, for both."""

    def say(text: str) -> None:
        sys.stdout.flush()
        print("  " * min(machine.traced_calls, DEEPEST) + text, file=sys.stderr, flush=True)

    def call(frame: Frame) -> Value:
        shown = [
            display(value, type_, variants, as_argument=True)
            for value, type_ in zip(frame[1:], function.parameters, strict=False)
        ]
        say(" ".join([function.name, *shown]))
        machine.traced_calls += 1
        try:
            result = body(frame)
            while type(result) is Code and not result.is_traced:
                result = result.body(machine.pending[0])
        finally:
            machine.traced_calls -= 1
        if type(result) is not Code:
            say(f"= {display(result, function.result, variants)}")
        return result

    return call
