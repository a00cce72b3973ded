"""Tail recursion that counts, as a `Fold`: its number of turns is known before it starts.

let rec add i total = if i >= n then total else add (i + 1) (total + f i)    is a fold over i up to n - 1
"""

from typing import NamedTuple

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Var
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import tuple_of
from nablam.passes.loops import Fold
from nablam.passes.simplify.inline import is_pure

ENDLESS = 2**62  # Turns.
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_SWAPPED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


class _Loop(NamedTuple):
    """It goes on while `counter relation bound`, where the relation reads as if `step` were 1."""

    counter: Var
    step: int
    relation: str
    bound: Atom
    setup: list[Binding]
    turn: Block
    exit: Block
    carried: dict[Var, Atom]  # The other parameters that change, and their next values.


def as_fold(function: Function, body: Block) -> Block | None:
    """The function's body without recursion, if it is such a loop."""
    loop = _recognise(function, body)
    return _Writer().rewrite(body, loop) if loop else None


def _recognise(function: Function, body: Block) -> _Loop | None:
    branch = body.tail
    if not branch or branch.operator != c.If() or c.mentions(body).count(function) != 1:
        return None
    side = next((i for i, arm in enumerate(branch.blocks) if arm.tail and arm.tail.operator == c.Call(function)), None)
    test = next((binding for binding in body.bindings if binding.target is branch.arguments[0]), None)
    if side is None or not test or not isinstance(test.operator, c.Prim) or test.operator.name not in _NEGATED:
        return None
    turn, exit_ = branch.blocks[side], branch.blocks[1 - side]
    carried = {p: a for p, a in zip(body.parameters, turn.bindings[-1].arguments, strict=True) if p is not a}
    setup = [binding for binding in body.bindings[:-1] if binding is not test]
    relation, (counter, bound) = _NEGATED[test.operator.name] if side else test.operator.name, test.arguments
    if counter not in carried:
        relation, counter, bound = _SWAPPED[relation], bound, counter
    fixed = all(is_pure(binding.operator) and carried.keys().isdisjoint(binding.arguments) for binding in setup)
    if not fixed or not isinstance(counter, Var) or counter not in carried or bound in carried:
        return None
    following = carried.pop(counter)
    match next(((b.operator, b.arguments) for b in turn.bindings if b.target is following), None):
        case c.Prim("+" | "-" as sign), (same, Const(1)) if same is counter:
            step, relation = (1, relation) if sign == "+" else (-1, _SWAPPED[relation])
            if relation in ("<", "<=", "<>") and test.target not in c.uses(turn, exit_):
                return _Loop(counter, step, relation, bound, setup, turn, exit_, carried)
    return None


class _Writer(Rewriter):
    def rewrite(self, body: Block, loop: _Loop) -> Block:
        def turn() -> Atom:
            self.body(Block((), loop.turn.bindings[:-1], c.NOTHING))
            return self.pack([self.atom(atom) for atom in loop.carried.values()])

        def whole() -> Atom:
            self.body(Block((), tuple(loop.setup), c.NOTHING))
            self.span = body.bindings[-1].span
            first, initial = self.atom(loop.counter), [self.atom(parameter) for parameter in loop.carried]
            last = self.last(loop, first)
            block = self.build(turn, [self.fresh(parameter) for parameter in (loop.counter, *loop.carried)])
            name = initial[0].name if len(initial) == 1 and isinstance(initial[0], Var) else ""
            final = self.emit(
                Fold(loop.step), [first, last, *initial], tuple_of([a.type for a in initial]), [block], name
            )
            self.atoms |= zip(loop.carried, self.unpack(final, len(initial)), strict=True)
            beyond = self.prim("+", last, Const(loop.step))
            self.atoms[loop.counter] = self.prim("max" if loop.step > 0 else "min", first, beyond)
            return self.body(loop.exit)

        return self.build(whole, [self.fresh(parameter) for parameter in body.parameters])

    def last(self, loop: _Loop, first: Atom) -> Atom:
        """Written so that nothing wraps. A loop that starts past the bound that it tests for has no end."""
        bound, up = self.atom(loop.bound), loop.step > 0
        if loop.relation == "<=":
            return bound
        if loop.relation == "<":
            bound = bound if isinstance(bound, Const) else self.prim("max" if up else "min", first, bound)
            return self.prim("-", bound, Const(loop.step))
        return self.branch(
            self.prim("<=" if up else ">=", first, bound),
            lambda: self.prim("-", bound, Const(loop.step)),
            lambda: self.prim("+", first, Const(loop.step * ENDLESS)),
        )
