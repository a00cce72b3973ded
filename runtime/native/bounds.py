"""Bounds checks that one test before a loop can replace.

An index that is `base + stride * i` is in bounds throughout if it is at both ends, and nothing wraps. Where the
test fails, the loop runs with every check, so an error still comes at its own turn.
"""

from collections.abc import Callable
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding
from nablam.runtime.native.ownership import Ownership


class _Ends(NamedTuple):
    """C for a value in the first turn and in the last. They are the same text if the loop does not change it."""

    first: str
    last: str
    scaled: bool = False


def hoist(
    loop: Binding, first: str, last: str, text: Callable[[Atom], str], ownership: Ownership
) -> tuple[list[str], set[Binding]]:
    """The conditions to test in order, and the accesses that they make safe. Only innermost loops are worth it."""
    (body,) = loop.blocks
    if any(isinstance(binding.operator, c.For | c.While | c.Generate) for binding in c.walk(body)):
        return [], set()
    inside, written = set(c.variables(body)), ownership.writes(loop)
    known: dict[Atom, _Ends] = {body.parameters[0]: _Ends(first, last)}
    downward = loop.operator == c.For(-1)
    conditions = {f"SMALL({first} - {last})" if downward else f"SMALL({last} - {first})": None}
    safe: set[Binding] = set()
    always = set(body.bindings)
    for binding in c.walk(body):
        operands = [known.get(x) if x in inside else _Ends(text(x), text(x)) for x in binding.arguments[:2]]
        if not operands or not operands[0] or not operands[-1]:
            continue
        a, b, operator = operands[0], operands[-1], binding.operator
        fixed = [operand for operand in (a, b) if operand.first == operand.last]
        value = None
        match operator:
            # An access under an `if` is often there because it would fail at one end.
            case c.Prim(".()" | ".()<-") if binding in always or binding.arguments[1] is body.parameters[0]:
                condition = f"WITHIN({a.first}, {b.first})" if b in fixed else f"SPANS({a.first}, {b.first}, {b.last})"
                conditions[condition] = None
                safe.add(binding)
                if operator.name == ".()" and b in fixed and binding.arguments[0].type not in written:
                    value = f"{a.first}->items[{b.first}]"
            case c.Prim("+" | "-" as sign) if fixed:
                ends = f"({a.first} {sign} {b.first})", f"({a.last} {sign} {b.last})"
                known[binding.target] = _Ends(*ends, a.scaled or b.scaled)
            case c.Prim("*") if fixed and not a.scaled and not b.scaled:
                if len(fixed) == 1:
                    conditions[f"SMALL({fixed[0].first})"] = None
                known[binding.target] = _Ends(f"({a.first} * {b.first})", f"({a.last} * {b.last})", len(fixed) == 1)
            case c.Field(index):
                value = f"{a.first}._{index}"
            case c.Prim("Array.length"):
                value = f"{a.first}->length"
            case c.Prim("!") if ownership.cell(binding.arguments[0]) not in written:
                value = a.first if binding.arguments[0] in ownership.locals else f"{a.first}->value"
        if value:
            known[binding.target] = _Ends(value, value)
        if binding.target in known and len(known[binding.target].last) > 200:  # Shared sums would double each time.
            del known[binding.target]
    return list(conditions), safe
