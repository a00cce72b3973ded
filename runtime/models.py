"""`flatten` and `unflatten` of a closure. Its captures are explicit, so it stands for the arguments that it has."""

from collections.abc import Sequence

from nablam.lang.diagnostics import Span
from nablam.runtime.exceptions import failure
from nablam.runtime.machine import Machine
from nablam.runtime.reference.derivatives import floats_of, refill
from nablam.runtime.values import Value


def flatten(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    return floats_of(arguments[0])


def unflatten(machine: Machine, arguments: Sequence[Value], depth: int, span: Span) -> Value:
    model, floats = arguments
    if (wanted := len(floats_of(model))) != len(floats):
        message = f"the shape holds {wanted} floats, but the array has {len(floats)}"
        raise failure("failwith", message, span, [message])
    return refill(model, floats)
