"""Bounds checks that one test before a loop can replace.

An index that is `base + stride * i` is in bounds throughout if it is at both ends, and nothing wraps. Where the
test fails, the loop runs with every check, so an error still comes at its own turn.
"""

from collections.abc import Callable

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block
from nablam.lang.types import INT
from nablam.runtime.native.ownership import Ownership
from nablam.runtime.native.sprawl import DEEPEST, Nesting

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


class Hoisting:
    """The `conditions` to test in order, and the accesses that they make `safe`.

    A second copy of a loop is worth its compile time only if it is an innermost one that makes no object.
    """

    def __init__(self, body: Block, text: Callable[[Atom], str], ownership: Ownership) -> None:
        self.body, self.text, self.ownership = body, text, ownership
        self.conditions: dict[str, None] = {}
        self.safe: set[Binding] = set()
        self.promised = False  # Whether an access that needs no check has an index of that form.
        self.known: dict[Atom, str] = dict.fromkeys(c.variables(body), "")  # Empty if it follows no rule.
        self.tests: dict[Atom, tuple[str, str]] = {}
        self.written = {cell for binding in body.bindings for cell in ownership.writes(binding)}
        # A deep branch has labels, which a second copy would repeat.
        self.worthwhile = Nesting().height(body) <= DEEPEST and not any(
            c.is_loop(b)
            or ((isinstance(b.operator, c.Construct) or b.operator == c.Prim("ref")) and ownership.is_owned(b.target))
            for b in c.walk(body)
        )

    def for_loop(self, low: str, high: str) -> "Hoisting":
        self.known[self.body.parameters[0]] = TURN
        return self._turns(self.body, low, high)

    def recursion(self) -> "Hoisting":
        """A function that tests a parameter against a limit, and on one side jumps back with it one step nearer."""
        body, last = self.body, self.body.tail
        if not last or not isinstance(last.operator, c.If) or any(b.blocks for b in body.bindings[:-1]):
            return self
        jumps = [[b for b in c.walk(branch) if b in self.ownership.jumps] for branch in last.blocks]
        made: dict[Atom, Binding] = {binding.target: binding for binding in c.walk(body)}
        test = made.get(last.arguments[0])
        index = test.arguments[0] if test and test.arguments else None
        if all(jumps) or not test or not isinstance(index, c.Var) or index not in body.parameters or index.type != INT:
            return self
        passed = dict(zip(body.parameters, zip(*[b.arguments for b in jumps[0] + jumps[1]], strict=True), strict=True))
        self.known.update((p, self.text(p)) for p in passed if set(passed[p]) == {p})
        self.known[index] = TURN
        self._visit(Block((), body.bindings[:-1], body.result), ("", ""))
        if self.safe or test.target not in self.tests:  # What comes before the test also runs at the limit.
            self.safe.clear()
            return self
        name, limit = self.tests[test.target]
        steps = {made[x].operator if x in made and _is_step(made[x], index) else None for x in passed[index]}
        holds, start = name if jumps[0] else _NARROWED[name][2], self.text(index)
        if steps == {c.Prim("+")} and holds in ("<", "<=", "<>"):
            low, high = start, limit if holds == "<=" else f"({limit} - 1)"
        elif steps == {c.Prim("-")} and holds in (">", ">=", "<>"):
            low, high = limit if holds == ">=" else f"({limit} + 1)", start
        else:
            return self
        self.conditions[f"SMALL({low})"] = None  # So the index cannot wrap past its limit.
        return self._turns(last.blocks[0 if jumps[0] else 1], low, high)

    def _turns(self, block: Block, low: str, high: str) -> "Hoisting":
        if self.worthwhile:
            self.conditions[f"SMALL({high})" if low == "0" else f"SMALL({high} - {low})"] = None
            self._visit(block, (low, high))
        return self

    def _visit(self, block: Block, ends: tuple[str, str]) -> None:
        """An access under any other `if` keeps its check: the `if` is often there because it would fail."""
        for binding in block.bindings:
            operands = [self.known[x] if x in self.known else self.text(x) for x in binding.arguments[:2]]
            if binding.operator == c.If() and binding.arguments[0] in self.tests and len("".join(ends)) < LONGEST:
                name, limit = self.tests[binding.arguments[0]]
                for branch, holds in zip(binding.blocks, (name, _NARROWED[name][2]), strict=True):
                    low, high, _ = _NARROWED[holds]
                    self._visit(branch, (low.format(*ends, limit), high.format(*ends, limit)))
            elif operands and all(operands):
                value = self._value(binding, operands[0], operands[-1], ends)
                self.known[binding.target] = value if len(value) < LONGEST else ""

    def _value(self, binding: Binding, a: str, b: str, ends: tuple[str, str]) -> str:
        varying, first = (TURN in a) + (TURN in b), binding.arguments[0]
        match binding.operator:
            case c.Prim(".()" | ".()<-" as name, in_bounds=in_bounds):
                if in_bounds:  # It may be so only where the loop has a turn, so nothing is read ahead.
                    self.promised = True
                    return ""
                indices = ", ".join(b.replace(TURN, end) for end in ends)
                self.conditions[f"SPANS({a}, {indices})" if varying else f"WITHIN({a}, {b})"] = None
                self.safe.add(binding)
                if name == ".()" and not varying and first.type not in self.written:
                    return f"{a}->items[{b}]"
            case c.Prim("+" | "-" | "*" as sign) if not varying or (varying == 1 and sign != "*"):
                return f"({a} {sign} {b})"
            case c.Prim("*") if varying == 1 and "*" not in (a if TURN in a else b):
                self.conditions[f"SMALL({b if TURN in a else a})"] = None
                return f"({a} * {b})"
            case c.Prim(name) if name in _NARROWED and a == TURN and varying == 1:
                self.tests[binding.target] = name, b
            case c.Field(index):
                return f"{a}._{index}"
            case c.Prim("Array.length"):
                return f"{a}->length"
            case c.Prim("!") if self.ownership.cell(first) not in self.written:
                return a if first in self.ownership.locals else f"{a}->value"
        return ""


def _is_step(binding: Binding, index: Atom) -> bool:
    operands = [x.value if isinstance(x, c.Const) else x for x in binding.arguments]
    return operands == [index, 1]
