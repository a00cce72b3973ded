"""Tail recursion that counts, as a `Fold`: its number of turns is known before it starts.

let rec add i total = if i >= n then total else add (i + 1) (total + f i)    is a fold over i up to n - 1
"""

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Var
from nablam.passes.loops.recursion import Fold, LoopBuilder, is_modest
from nablam.passes.simplify.inline import is_pure

ENDLESS = 2**62  # Turns.
_NEGATED = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_SWAPPED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


def as_fold(function: Function, body: Block) -> Block | None:
    """The function's body without recursion, if it is such a loop."""
    branch = body.tail
    if not branch or branch.operator != c.If() or c.mentions(body).count(function) != 1:
        return None
    side = next((i for i, arm in enumerate(branch.blocks) if arm.tail and arm.tail.operator == c.Call(function)), None)
    test = next((binding for binding in body.bindings if binding.target is branch.arguments[0]), None)
    if side is None or not test or not isinstance(test.operator, c.Prim) or test.operator.name not in _NEGATED:
        return None
    turn, exit_ = branch.blocks[side], branch.blocks[1 - side]
    changing = {p: a for p, a in zip(body.parameters, turn.bindings[-1].arguments, strict=True) if p is not a}
    setup = tuple([binding for binding in body.bindings[:-1] if binding is not test])
    fixed = all(is_pure(binding.operator) and changing.keys().isdisjoint(binding.arguments) for binding in setup)
    # The loop goes on while `counter relation bound`.
    relation, (counter, bound) = _NEGATED[test.operator.name] if side else test.operator.name, test.arguments
    if counter not in changing:
        relation, counter, bound = _SWAPPED[relation], bound, counter
    if not fixed or not isinstance(counter, Var) or counter not in changing or bound in changing:
        return None
    step = _step(counter, changing.pop(counter), turn)
    relation = relation if step > 0 else _SWAPPED[relation]
    if not step or relation not in ("<", "<=", "<>") or list(c.uses(body)).count(test.target) > 1:
        return None

    def next_states() -> Atom:
        w.body(Block((), turn.bindings[:-1], NOTHING))
        return w.pack([w.atom(atom) for atom in changing.values()])

    def whole() -> Atom:
        w.body(Block((), setup, NOTHING))
        w.span, (first, *initial) = branch.span, map(w.atom, (counter, *changing))
        last = _last(w, first, step, relation, w.atom(bound))
        block = w.build(next_states, [w.fresh(parameter) for parameter in (counter, *changing)])
        final = w.several(Fold(step), [first, last, *initial], [block], [state.name for state in changing])
        w.atoms |= zip(changing, final, strict=True)
        w.atoms[counter] = w.prim("max" if step > 0 else "min", first, w.prim("+", last, Const(step)))
        return w.body(exit_)

    w = LoopBuilder()
    return w.build(whole, [w.fresh(parameter) for parameter in body.parameters])


def _step(counter: Var, following: Atom, turn: Block) -> int:
    """1 or -1 if a turn adds that to the counter, and else 0."""
    match next((binding for binding in turn.bindings if binding.target is following), None):
        case Binding(operator=c.Prim("+" | "-" as sign), arguments=(same, Const(1))) if same is counter:
            return 1 if sign == "+" else -1
    return 0


def _last(w: LoopBuilder, first: Atom, step: int, relation: str, bound: Atom) -> Atom:
    """The counter in the last turn, found so that nothing wraps. The relation reads as if `step` were 1."""
    if relation == "<=":
        return bound
    if relation == "<":
        return w.prim(
            "-", bound if is_modest(bound) else w.prim("max" if step > 0 else "min", first, bound), Const(step)
        )
    return w.branch(  # A loop that starts past the bound that it tests for has no end.
        w.prim("<=" if step > 0 else ">=", first, bound),
        lambda: w.prim("-", bound, Const(step)),
        lambda: w.prim("+", first, Const(step * ENDLESS)),
    )
