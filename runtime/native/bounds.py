"""Bounds checks that one test before a loop can replace.

An index that is `base + stride * i` is in bounds throughout if it is at both ends, and nothing wraps. Where the
test fails, the loop runs with every check, so an error still comes at its own turn.
"""

from enum import IntEnum
from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const
from nablam.lang.effects import reads, writes
from nablam.lang.primitives import NEGATED
from nablam.runtime.native.ownership import Ownership
from nablam.runtime.native.sprawl import DEEPEST, Nesting

LARGEST = 24  # Operations in a term. Shared sums would double one again and again.


class Pace(IntEnum):
    """How a value moves from turn to turn."""

    FIXED = 0
    BY_ONE = 1
    BY_STRIDE = 2


class Term(NamedTuple):
    """A value that can be worked out before the loop: an atom, or an operator on other terms."""

    head: Atom | c.Prim | c.Field
    operands: tuple["Term", ...] = ()
    pace: Pace = Pace.FIXED
    size: int = 1

    def at(self, turn: "Term") -> "Term":
        if self.pace is Pace.FIXED:
            return self
        return Term(self.head, tuple([operand.at(turn) for operand in self.operands])) if self.operands else turn


class Condition(NamedTuple):
    """`test` is a macro of nablam.h."""

    test: str
    operands: tuple[Term, ...]


Turns = tuple[Term, Term]  # The lowest and the highest.
ONE = Term(Const(1))


def applied(name: str, *operands: Term) -> Term:
    return Term(c.Prim(name), operands, size=1 + sum(operand.size for operand in operands))


class Hoisting:
    """The `conditions` to test in order before a counted loop, and the accesses that they make `safe`.

    A second copy of a loop is worth its compile time only if it is an innermost one that makes no object. With
    `peels`, the body singles out the turn 0, and the loop is best written with that turn apart.
    """

    def __init__(self, loop: Binding, ownership: Ownership) -> None:
        (body,), ends = loop.blocks, [Term(end) for end in loop.arguments[:2]]
        self.conditions: dict[Condition, None] = {}
        self.safe: set[Binding] = set()
        self.peels = False
        # A deep branch has labels, which a second copy would repeat.
        if Nesting().height(body) > DEEPEST or any(c.is_loop(b) or _makes_object(b) for b in c.walk(body)):
            return
        self.index, self.written = body.parameters[0], ownership.writes(loop)
        self.known: dict[Atom, Term | None] = dict.fromkeys(c.variables(body))  # None if it follows no rule.
        self.known[self.index] = Term(self.index, pace=Pace.BY_ONE)
        self.tests: dict[Atom, tuple[str, Term]] = {}
        self.promised = False  # Whether an access that needs no check has an index of that form.
        step = loop.operator.step if isinstance(loop.operator, c.Loop) else 0
        low, high = ends[::step] if step else (Term(Const(0)), applied("-", ends[0], ONE))
        self.require("SMALL", high if _is_zero(low) else applied("-", high, low))
        self.visit(body, (low, high))
        singles_out = any(name == "=" and _is_zero(limit) for name, limit in self.tests.values())
        within = self.promised or (not step and bool(self.safe))  # Then it cannot run to the largest int.
        self.peels = singles_out and within and _is_zero(low) and step >= 0

    def require(self, test: str, *operands: Term) -> None:
        self.conditions[Condition(test, operands)] = None

    def visit(self, block: Block, turns: Turns) -> None:
        """An access under any other `if` keeps its check: the `if` is often there because it would fail."""
        for binding in block.bindings:
            terms = [self.known.get(atom, Term(atom)) for atom in binding.arguments[:2]]
            operands = [term for term in terms if term]
            if binding.operator == c.If() and binding.arguments[0] in self.tests:
                name, limit = self.tests[binding.arguments[0]]
                for branch, holds in zip(binding.blocks, (name, NEGATED[name]), strict=True):
                    if turns[0].size + turns[1].size < LARGEST:
                        self.visit(branch, _narrowed(turns, holds, limit))
            elif operands and operands == terms and isinstance(binding.operator, c.Prim | c.Field):
                pace, size = self.pace(binding, operands, turns), 1 + sum(term.size for term in operands)
                if pace is not None and size < LARGEST:
                    self.known[binding.target] = Term(binding.operator, tuple(operands), pace, size)

    def pace(self, binding: Binding, operands: list[Term], turns: Turns) -> Pace | None:
        operator, a, b = binding.operator, operands[0], operands[-1]
        moving = [operand for operand in operands if operand.pace]
        if reads(operator) or writes(operator):
            assert isinstance(operator, c.Prim)
            if operator.in_bounds:  # It may be so only where the loop has a turn, so nothing is read ahead.
                self.promised = True
                return None
            if binding.arguments[0].type.name == "array":
                self.require(*(("SPANS", a, *map(b.at, turns)) if moving else ("WITHIN", a, b)))
                self.safe.add(binding)
            steady = reads(operator) and not moving and binding.arguments[0].type not in self.written
            return Pace.FIXED if steady else None
        match operator, moving:
            case c.Prim("+" | "-" | "*" | "Array.length") | c.Field(), []:
                return Pace.FIXED
            case c.Prim("+" | "-"), [one]:
                return one.pace
            case c.Prim("*"), [one] if one.pace is Pace.BY_ONE:
                self.require("SMALL", b if one is a else a)
                return Pace.BY_STRIDE
            case c.Prim(name), [_] if name in NEGATED and a.head is self.index:
                self.tests[binding.target] = name, b
        return None


def _makes_object(binding: Binding) -> bool:
    return bool(binding.arguments) and (isinstance(binding.operator, c.Construct) or binding.operator == c.Prim("ref"))


def _is_zero(term: Term) -> bool:
    return isinstance(term.head, Const) and term.head.value == 0


def _narrowed(turns: Turns, relation: str, limit: Term) -> Turns:
    """The turns that may be left where the index is in that relation to the limit."""
    low, high = turns
    if relation == "<>":
        return applied("+", low, applied("=", low, limit)), applied("-", high, applied("=", high, limit))
    if relation in ("=", ">=", ">"):
        low = applied("max", low, applied("+", limit, ONE) if relation == ">" else limit)
    if relation in ("=", "<=", "<"):
        high = applied("min", high, applied("-", limit, ONE) if relation == "<" else limit)
    return low, high
