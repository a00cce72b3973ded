"""A loop that finds a minimum or a maximum is differentiated only in the turns that decide it.

A search, which has no active float, finds the last turn that wins outright and the last that ties with it. Zero wins,
so no turn outside those has a share in any derivative.

    for i = 0 to n with m = -inf do max m v.(i) done    becomes    let (first, last) = … in for i = first to last with …
"""

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Program, Var
from nablam.lang.effects import writes
from nablam.lang.primitives import PRIMITIVES, Effect
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, INT
from nablam.passes.ad.activity import analyse, inside_of, tracked

_BEATS: dict[c.Operator, str] = {c.Prim("min."): "<", c.Prim("max."): ">"}


def narrow_extrema(program: Program) -> Program:
    bodies = {f: program.functions[f] for f in inside_of(program)}
    loops = {b for body in bodies.values() for b in tracked(body) if _is_extremum(b) and _can_repeat(program, b)}
    activity = analyse(program) if loops else None
    loops = {loop for loop in loops if activity and activity.flow.shape(loop.target) in activity.active}
    changed = {f: _Narrower(loops).block(body) for f, body in bodies.items() if not loops.isdisjoint(c.walk(body))}
    return evolve(program, functions=program.functions | changed) if changed else program


def _is_extremum(binding: Binding) -> bool:
    if not isinstance(binding.operator, c.Loop) or binding.target.type != FLOAT:
        return False
    (body,) = binding.blocks
    best, tail = body.parameters[1], body.tail
    return bool(tail and tail.operator in _BEATS and best in tail.arguments and list(c.uses(body)).count(best) == 1)


def _can_repeat(program: Program, loop: Binding) -> bool:
    """Whether a second run of a turn cannot be noticed. One such loop in another would double at each level."""
    for binding in c.walk(*loop.blocks, *c.reached_from(program, c.mentions(*loop.blocks)).values()):
        operator = binding.operator
        outside = isinstance(operator, c.Prim) and PRIMITIVES[operator.name].effect is Effect.WORLD
        if outside or writes(operator) or isinstance(operator, c.Region) or _is_extremum(binding):
            return False
    return True


class _Narrower(Rewriter):
    def __init__(self, loops: set[Binding]) -> None:
        super().__init__()
        self.loops = loops

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.loops:
            return super().binding(binding)
        assert isinstance(binding.operator, c.Loop)
        step, (body,), (first, last, start) = binding.operator.step, binding.blocks, self.arguments(binding)
        parameters = [Var("i", INT), Var("best", FLOAT), Var("winner", INT), Var("last_tie", INT)]
        initial = [start, first, self.prim("min" if step > 0 else "max", first, last)]
        _, *ends = self.carrying(
            step, [first, last], initial, self.build(lambda: self.search(body, *parameters), parameters)
        )
        return self.emit(binding.operator, [*ends, start], FLOAT, [self.block(body)], binding.target.name)

    def search(self, body: Block, index: Var, best: Var, winner: Var, last_tie: Var) -> Atom:
        """A nan neither wins nor loses, so every turn from then on counts."""

        def counts() -> Atom:
            wins = self.branch(self.prim(beats, item, best), lambda: index, lambda: winner)
            return self.pack([self.emit(choice.operator, [best, item], FLOAT), wins, index])

        *before, choice = body.bindings
        self.inline(Block(body.parameters, tuple(before), NOTHING), [index, best])
        (item,) = [argument for argument in self.arguments(choice) if argument is not best]
        beats = _BEATS[choice.operator]
        return self.branch(self.prim(beats, best, item), lambda: self.pack([best, winner, last_tie]), counts)
