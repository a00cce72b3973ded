"""Counted loops: tail recursion whose number of turns is known before it starts becomes a `Loop`.

Needs lifted functions.

    let rec add i total = if i >= n then total else add (i + 1) (total + f i) in add 0 0.0

becomes

    for i = 0 to max 0 n - 1 with total = 0.0 do total + f i done
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import is_pure, never_returns
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.primitives import NEGATED
from nablam.lang.rewrite import Rewriter
from nablam.lang.tracing import is_traced
from nablam.lang.types import INT, tuple_of
from nablam.passes.loops.recursion import is_modest
from nablam.passes.simplify.dead import drop_dead_code
from nablam.passes.simplify.inline import inline_and_fold

ENDLESS = 2**62  # Turns, which no run will see the end of.
_SWAPPED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


def find_loops(program: Program, traced: str = "") -> Program:
    """A local function that has become a loop goes where it was called. One that is `traced` keeps its calls."""
    if not (loops := as_loops(program, traced)):
        return program
    local = {function for function in loops if function.name != function.origin}
    return drop_dead_code(
        inline_and_fold(evolve(program, functions=program.functions | loops), local, kept=traced), traced
    )


def as_loops(program: Program, traced: str = "") -> dict[Function, Block]:
    """A body without recursion for each function that counts."""
    found = {f: counted for f, body in program.functions.items() if (counted := _recognise(f, body))}
    found = {f: counted for f, counted in found.items() if not is_traced(f, traced)}
    jumps = {jump for counted in found.values() for jump in counted.jumps}
    starts_anywhere = set()
    for binding in c.walk(*program.bodies) if found else ():
        if isinstance(binding.operator, c.Call | c.Closure) and (counted := found.get(binding.operator.function)):
            first = dict(zip(counted.body.parameters, binding.arguments, strict=False)).get(counted.counter)
            if binding not in jumps and not (first and is_modest(first)):
                starts_anywhere.add(binding.operator.function)
    return {f: _Writer(counted, f not in starts_anywhere).function_body() for f, counted in found.items()}


class _Counted(NamedTuple):
    """After `setup`, the `turn` runs while `counter relation bound`, read as if `step` were 1, and then the `exit`."""

    body: Block
    setup: Sequence[Binding]
    turn: Block
    exit: Block
    jumps: Sequence[Binding]
    counter: Var
    step: int
    relation: str
    bound: Atom
    states: Sequence[Var]


def _recognise(function: Function, body: Block) -> _Counted | None:
    branch = body.tail
    if not branch or branch.operator != c.If():
        return None
    test = next((binding for binding in body.bindings if binding.target is branch.arguments[0]), None)
    if not test or not isinstance(test.operator, c.Prim) or test.operator.name not in NEGATED:
        return None
    side = int(function not in c.mentions(branch.blocks[0]))
    turn, ends = branch.blocks[side], list(_ends(branch.blocks[side]))
    jumps = [end for end in ends if end and end.operator == c.Call(function)]
    if not jumps or not all(end and (end.operator == c.Call(function) or never_returns(end.operator)) for end in ends):
        return None
    passed = dict(zip(body.parameters, zip(*[jump.arguments for jump in jumps], strict=True), strict=True))
    changing = {parameter: values for parameter, values in passed.items() if set(values) != {parameter}}
    setup = [binding for binding in body.bindings[:-1] if binding is not test]
    fixed = all(is_pure(binding.operator) and changing.keys().isdisjoint(binding.arguments) for binding in setup)
    relation, (counter, bound) = NEGATED[test.operator.name] if side else test.operator.name, test.arguments
    if counter not in changing:
        relation, counter, bound = _SWAPPED[relation], bound, counter
    if not fixed or not isinstance(counter, Var) or counter not in changing or bound in changing:
        return None
    made: dict[Atom, Binding] = {binding.target: binding for binding in c.walk(turn)}
    step, *others = {_step(counter, made.get(following)) for following in changing.pop(counter)}
    relation = relation if step > 0 else _SWAPPED[relation]
    if not step or others or relation not in ("<", "<=", "<>"):
        return None
    if c.mentions(body).count(function) > len(jumps) or list(c.uses(body)).count(test.target) > 1:
        return None
    return _Counted(body, setup, turn, branch.blocks[1 - side], jumps, counter, step, relation, bound, [*changing])


def _ends(block: Block) -> Iterator[Binding | None]:
    """The last binding of each way through a block, or None where that gives a value from before."""
    pending = [block]
    while pending:
        tail = pending.pop().tail
        if tail and isinstance(tail.operator, c.If | c.Match):
            pending += tail.blocks
        else:
            yield tail


def _step(counter: Var, following: Binding | None) -> int:
    """1 or -1 if the binding adds that to the counter, and else 0."""
    match following:
        case Binding(operator=c.Prim("+" | "-" as sign), arguments=(same, Const(1))) if same is counter:
            return 1 if sign == "+" else -1
    return 0


class _Writer(Rewriter):
    """With `starts_modestly`, every call from outside gives the counter a small constant."""

    def __init__(self, counted: _Counted, starts_modestly: bool) -> None:
        super().__init__()
        self.counted, self.starts_modestly = counted, starts_modestly
        self.onward, self.back = ("+", "-") if counted.step > 0 else ("-", "+")
        self.farther, self.within = ("max", "<=") if counted.step > 0 else ("min", ">=")

    def function_body(self) -> Block:
        return self.build(self.whole, [self.fresh(parameter) for parameter in self.counted.body.parameters])

    def whole(self) -> Atom:
        loop = self.counted
        self.body(Block((), tuple(loop.setup), NOTHING))
        self.span = loop.body.bindings[-1].span
        first, bound, *initial = map(self.atom, (loop.counter, loop.bound, *loop.states))
        stop = bound if loop.relation == "<>" else self.past(first, bound)
        direct = self.starts_modestly or (is_modest(bound) and loop.relation != "<>")
        ends = [first, self.last(first, bound, stop)] if direct else [Const(0), self.last_turn(first, bound, stop)]
        index = Var(loop.counter.name if direct else "turn", INT)

        def turn() -> Atom:
            name = loop.counter.name
            self.atoms[loop.counter] = (
                index if direct else self.emit(c.Prim(self.onward), [first, index], INT, name=name)
            )
            return self.next_states(loop.turn)

        block = self.build(turn, [index, *map(self.fresh, loop.states)])
        self.atoms |= zip(loop.states, self.carrying(loop.step if direct else 1, ends, initial, block), strict=True)
        self.atoms[loop.counter] = stop
        return self.body(loop.exit)

    def past(self, first: Atom, bound: Atom) -> Atom:
        """The counter after the last turn."""
        inclusive = self.counted.relation == "<="
        return self.prim(self.farther, first, self.prim(self.onward, bound, Const(1)) if inclusive else bound)

    def last(self, first: Atom, bound: Atom, stop: Atom) -> Atom:
        """The counter in the last turn, where it cannot come to wrap."""
        if self.counted.relation == "<=":
            return bound
        if self.counted.relation == "<":
            return self.prim(self.back, bound if is_modest(bound) else stop, Const(1))
        reaches = self.prim(self.within, first, bound)
        return self.branch(
            reaches, lambda: self.prim(self.back, bound, Const(1)), lambda: Const(self.counted.step * ENDLESS)
        )

    def last_turn(self, first: Atom, bound: Atom, stop: Atom) -> Atom:
        """The counter may wrap on its way, so the turns are counted from 0. A distance that wraps is endless."""

        def by_distance() -> Atom:
            turns = self.prim("-", *[stop, first][:: self.counted.step])
            return self.branch(self.prim("<=", Const(0), turns), lambda: self.prim("-", turns, Const(1)), endless)

        def endless() -> Atom:
            return Const(ENDLESS)

        if self.counted.relation != "<=":
            return by_distance()
        farthest = Const(LARGEST_INT if self.counted.step > 0 else SMALLEST_INT)
        return self.branch(self.prim("=", bound, farthest), endless, by_distance)

    def next_states(self, block: Block) -> Atom:
        """A block of the turn, which now gives what it passed to the next."""
        *before, tail = block.bindings
        loop = self.counted
        self.body(Block((), tuple(before), NOTHING))
        self.span, arguments = tail.span, self.arguments(tail)
        if isinstance(tail.operator, c.Call):
            passed = dict(zip(loop.body.parameters, arguments, strict=True))
            return self.pack([passed[state] for state in loop.states])
        arms = [self.build(partial(self.next_states, arm), [*map(self.fresh, arm.parameters)]) for arm in tail.blocks]
        return self.emit(tail.operator, arguments, tuple_of([state.type for state in loop.states]), arms)
