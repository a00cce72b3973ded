"""Bounds checks that one test before a loop can replace.

An index that is `base + stride * i` is in bounds throughout if it is at both ends, and nothing wraps. Where the
test fails, the loop runs with every check, so an error still comes at its own turn.
"""

from collections.abc import Callable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block
from nablam.runtime.native.ownership import Ownership

TURN = "\0"  # Stands for the loop's index in the C text of a value. A text without it is the same in every turn.
LONGEST = 200  # Shared sums would double a text again and again.

# The turns from {0} to {1} that may be left where `i` compares so with {2}, and the comparison in the other branch.
_NARROWED = {
    "=": ("MAX({0}, {2})", "MIN({1}, {2})", "<>"),
    "<>": ("({0} + ({0} == {2}))", "({1} - ({1} == {2}))", "="),
    "<": ("{0}", "MIN({1}, {2} - 1)", ">="),
    "<=": ("{0}", "MIN({1}, {2})", ">"),
    ">": ("MAX({0}, {2} + 1)", "{1}", "<="),
    ">=": ("MAX({0}, {2})", "{1}", "<"),
}


def hoist(
    loop: Binding, first: str, last: str, text: Callable[[Atom], str], ownership: Ownership
) -> tuple[list[str], set[Binding]]:
    """The conditions to test in order, and the accesses that they make safe.

    A second copy of a loop is worth its compile time only if it is an innermost one that makes no object.
    """
    (body,) = loop.blocks
    for binding in c.walk(body):
        makes = isinstance(binding.operator, c.Construct) or binding.operator == c.Prim("ref")
        if isinstance(binding.operator, c.For | c.While | c.Generate) or (makes and ownership.is_owned(binding.target)):
            return [], set()
    inside, written = set(c.variables(body)), ownership.writes(loop)
    low, high = (last, first) if loop.operator == c.For(-1) else (first, last)
    known: dict[Atom, str] = {body.parameters[0]: TURN}
    tests: dict[Atom, tuple[str, str]] = {}
    conditions = {f"SMALL({high})" if low == "0" else f"SMALL({high} - {low})": None}
    safe: set[Binding] = set()

    def value_of(binding: Binding, a: str, b: str, ends: tuple[str, str]) -> str | None:
        varying = (TURN in a) + (TURN in b)
        match binding.operator:
            case c.Prim(".()" | ".()<-" as name):
                indices = ", ".join(b.replace(TURN, end) for end in ends)
                conditions[f"SPANS({a}, {indices})" if varying else f"WITHIN({a}, {b})"] = None
                safe.add(binding)
                if name == ".()" and not varying and binding.arguments[0].type not in written:
                    return f"{a}->items[{b}]"
            case c.Prim("+" | "-" | "*" as sign) if not varying or (varying == 1 and sign != "*"):
                return f"({a} {sign} {b})"
            case c.Prim("*") if varying == 1 and "*" not in (a if TURN in a else b):
                conditions[f"SMALL({b if TURN in a else a})"] = None
                return f"({a} * {b})"
            case c.Prim(name) if name in _NARROWED and a == TURN and varying == 1:
                tests[binding.target] = name, b
            case c.Field(index):
                return f"{a}._{index}"
            case c.Prim("Array.length"):
                return f"{a}->length"
            case c.Prim("!") if ownership.cell(binding.arguments[0]) not in written:
                return a if binding.arguments[0] in ownership.locals else f"{a}->value"
        return None

    def visit(block: Block, ends: tuple[str, str]) -> None:
        """An access under any other `if` keeps its check: the `if` is often there because it would fail."""
        for binding in block.bindings:
            operands = [known.get(x, "") if x in inside else text(x) for x in binding.arguments[:2]]
            if (
                isinstance(binding.operator, c.If)
                and binding.arguments[0] in tests
                and len(ends[0] + ends[1]) < LONGEST
            ):
                name, limit = tests[binding.arguments[0]]
                for branch, holds in zip(binding.blocks, (name, _NARROWED[name][2]), strict=True):
                    visit(branch, (_NARROWED[holds][0].format(*ends, limit), _NARROWED[holds][1].format(*ends, limit)))
            elif operands and all(operands):
                value = value_of(binding, operands[0], operands[-1], ends)
                if value and len(value) < LONGEST:
                    known[binding.target] = value

    visit(body, (low, high))
    return list(conditions), safe
