"""`--trap-nan`: stop at the operation that makes a nan from operands that are none."""

from collections.abc import Sequence

from nablam.lang.diagnostics import Error, Span
from nablam.lang.primitives import Primitive
from nablam.runtime.machine import Machine
from nablam.runtime.reference import tagged
from nablam.runtime.reference.series import Series
from nablam.runtime.values import Frame, Node, Value


def trapping(node: Node, row: Primitive, slots: Sequence[int], span: Span, machine: Machine) -> Node:
    def trap(frame: Frame) -> Value:
        def check_adjoints() -> None:
            if any(map(_has_nan, operands)) and not _has_nan(result):
                raise Error("runtime", "the derivative of this is nan", span)

        operands = [frame[slot] for slot in slots]
        for call in machine.running:
            call.tape.append(check_adjoints)  # The tape runs backwards, so this follows the operation's own step.
        result = node(frame)
        if _has_nan(result) and not any(map(_has_nan, operands)):
            spelled = row.name.strip("~.")
            values = " and ".join([repr(tagged.real(operand)) for operand in operands])
            what = "is" if _has_nan(tagged.real(result)) else "has a derivative that is"
            hint = "" if spelled in span.source.text[span.start : span.end] else "it is part of this code's derivative"
            raise Error("runtime", f"`{spelled}` of {values} {what} nan", span, hint)
        return result

    return trap


def _has_nan(x: tagged.Number) -> bool:
    match x:
        case tagged.Dual(value=value, tangent=other) | tagged.Taped(value=value, adjoint=other):
            return _has_nan(value) or _has_nan(other)
        case Series(items=items):
            return any(map(_has_nan, items))
    return x != x
