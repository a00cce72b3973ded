"""Fusion: a loop that fills an array and a later one that reads it, item by item, become one loop.

Needs a first-order program. An array that nothing else reads then goes. So do the tapes between a loop and its
backward pass, where the adjoint does not depend on the loop's result. A loop that may fail keeps its place among
others that may.

    let squares = [|for i < n -> v.(i) * v.(i)|] in for i = 0 to n - 1 with total = 0.0 do total + squares.(i) done

becomes

    for i = 0 to n - 1 with total = 0.0 do total + v.(i) * v.(i) done
"""

from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Program, Var
from nablam.lang.effects import reads, writes
from nablam.lang.rewrite import Builder
from nablam.lang.sums import summed_states
from nablam.lang.types import BOOL, FLOAT, INT, STRING, UNIT, Type, names_in
from nablam.passes.optimise import slots
from nablam.passes.optimise.aliases import Sites, TooTangled
from nablam.passes.optimise.footprints import NONE, Footprint, Footprints, is_slot, joined, purpose
from nablam.passes.simplify.dead import drop_dead_code
from nablam.passes.simplify.inline import inline_and_fold

FARTHEST = 400  # Bindings between two loops.
LARGEST = 2000  # Bindings in a fused loop.
_BLANKS: dict[Type, c.Scalar] = {FLOAT: 0.0, INT: 0, BOOL: False, STRING: "", UNIT: None}


def fuse_loops(program: Program, traced: str = "") -> Program:
    """The very same program if there is nothing to fuse."""
    if sum(map(c.is_loop, c.walk(*program.bodies))) < 2:
        return program
    try:
        fuser = _Fuser(Footprints(program))
    except TooTangled:
        return program
    bodies = [fuser.function(body) for body in program.bodies]
    if not fuser.fusions:
        return program
    fused = Program(program.variants, dict(zip(program.functions, bodies, strict=False)), bodies[-1])
    return drop_dead_code(inline_and_fold(fused, kept=traced), traced)


def _step(loop: Binding) -> int:
    assert isinstance(loop.operator, c.Loop)
    return loop.operator.step


class _Fuser:
    """`parts` has the loops that went into a fused one, by its index, but for backward passes that met their own."""

    def __init__(self, facts: Footprints) -> None:
        self.facts, self.fusions = facts, 0
        self.parts: dict[Var, list[Binding]] = {}
        self._mentions: dict[Binding, set[Var]] = {}

    def mentions(self, binding: Binding) -> set[Var]:
        if binding not in self._mentions:
            self._mentions[binding] = set(c.uses(Block((), (binding,), NOTHING)))
        return self._mentions[binding]

    def function(self, body: Block) -> Block:
        if sum(map(c.is_loop, c.walk(body))) < 2:
            return body
        self.uses = Counter[Atom](c.uses(body)) - Counter(
            b.arguments[0] for b in c.applications(["Array.length"], body)
        )
        return slots.without_dead_arrays(self.block(slots.without_checks(body, self.facts, {})), self.facts)

    def block(self, block: Block) -> Block:
        """Outer loops first, since that brings the inner ones together."""
        done: list[Binding] = []
        for binding in block.bindings:
            done.append(binding)
            place = len(done) - 1 if self.facts.sizes.turns(binding) else None
            while place is not None:
                done[place] = self.with_fresh_arrays(done, place)
                place = self.fuse(done, place)
        inner = [evolve(b, blocks=tuple(map(self.block, b.blocks))) if b.blocks else b for b in done]
        return evolve(block, bindings=tuple(inner))

    def with_fresh_arrays(self, done: Sequence[Binding], place: int) -> Binding:
        """The loop, which need not read the slots of an array that is as `Array.make` has left it."""
        loop, sizes = done[place], self.facts.sizes
        (turn,), turns = loop.blocks, sizes.turns(loop)
        slotted = {b.arguments[0] for b in turn.bindings if is_slot(b, turn.parameters[0])}
        others = {x for b in c.walk(turn) for x in b.arguments[is_slot(b, turn.parameters[0]) :]}
        others |= {block.result for b in (loop, *c.walk(turn)) for block in b.blocks} | {*loop.arguments}
        fresh: dict[Atom, Atom] = {}
        for earlier in reversed(done[max(0, place - FARTHEST) : place]):
            untouched = earlier.operator == slots.MAKE and earlier.target in slotted - others
            if untouched and turns & sizes.count(earlier.arguments[0]):
                fresh[earlier.target] = earlier.arguments[1]
            others |= slotted & self.mentions(earlier)
        self.fusions += any(purpose(b) == "adjoint" and b.arguments[0] in fresh for b in turn.bindings)
        return evolve(loop, blocks=(slots.filling(slots.forwarded(turn, self.facts, fresh), fresh),))

    def fuse(self, done: list[Binding], place: int) -> int | None:
        """Fuse the loop at `place` with an earlier one if it can be, and say where the result is."""
        second, turns = done[place], self.facts.sizes.turns(done[place])
        index = second.blocks[0].parameters[0]
        wanted = {b.arguments[0] for b in c.walk(*second.blocks) if reads(b.operator) and is_slot(b, index)}
        for k in range(place - 1, max(-1, place - FARTHEST), -1):
            if c.is_loop(done[k]) and turns & self.facts.sizes.turns(done[k]):
                given = [b for b in done[k].blocks[0].bindings if is_slot(b, done[k].blocks[0].parameters[0])]
                given = [b for b in given if writes(b.operator) and b.arguments[0] in wanted]
                tapes = {store.arguments[0] for store in given if purpose(store) == "tape"}
                feeds = done[k].target in wanted and self.may_go(done[k].target, second)
                if (given or feeds) and (fused := self.together(done[k : place + 1], tapes)):
                    before, loop, after = fused
                    done[k : place + 1] = [*before, loop, *after]
                    self.fusions += 1
                    return k + len(before)
        return None

    def may_go(self, array: Var, reader: Binding) -> bool:
        """An array of rows that others need stays a comprehension, which shows that its rows are distinct."""
        holds_rows = "array" in names_in(array.type.arguments)
        return not holds_rows or self.uses[array] == Counter(c.uses(*reader.blocks))[array]

    def together(
        self, stretch: Sequence[Binding], tapes: set[Atom]
    ) -> tuple[list[Binding], Binding, list[Binding]] | None:
        """The two loops at the ends as one, with what must come before it and what comes after.

        A backward pass only repeats what its forward pass has tried. So a part of the second loop that reads the
        `tapes` of the first cannot fail, and trusts nothing that lies between them. Its other parts still may.
        """
        opening, closing = self.as_loop(stretch[0]), self.as_loop(stretch[-1])
        if not (opening and closing) or c.size(*stretch[0].blocks, *stretch[-1].blocks) > LARGEST:
            return None
        first, second, of = opening.pop(), closing.pop(), self.facts.of
        others = [part for part in self.parts_of(second) if tapes.isdisjoint(self.mentions(part))]
        risks = joined(map(of, others))
        leading, trailing = of(first), of(second)._replace(fails=risks.fails, trusts=risks.trusts)
        needed, moving, before, after = set(self.mentions(second)), trailing, [], []
        for binding in reversed([*stretch[1:-1], *closing]):
            own = self.footprint(binding, stretch[0])
            if binding.target not in needed and not moving.must_follow(own):
                after.append(binding)
                continue
            if own.must_follow(leading):
                return None
            before.append(binding)
            needed, moving = needed | self.mentions(binding), joined([moving, own])
        if first.target in needed or leading.world or trailing.world or (leading.fails and trailing.fails):
            return None
        if _step(first) != _step(second) and (trailing.fails or not self.may_turn_round(others, bool(tapes))):
            return None
        if not (merged := self.merged(first, second)):
            return None
        self.parts[first.blocks[0].parameters[0]] = [*self.parts_of(first), *others]
        return [*opening, *before[::-1]], merged[0], [*merged[1:], *after[::-1]]

    def parts_of(self, loop: Binding) -> list[Binding]:
        return self.parts.get(loop.blocks[0].parameters[0], [loop])

    def may_turn_round(self, parts: Sequence[Binding], with_backward: bool) -> bool:
        """Only for the sake of a backward pass, and only its sums may get their terms in another order."""
        forward = [part for part in parts if not self.is_backward(part)]
        return (with_backward or len(forward) < len(parts)) and not any(part.arguments[2:] for part in forward)

    def is_backward(self, loop: Binding) -> bool:
        """A loop that merely has a whole gradient in each turn makes the adjoints that it writes."""
        adjoints = [b.arguments[0] for b in c.walk(*loop.blocks) if purpose(b) == "adjoint"]
        shared = self.facts.shared(*loop.blocks) if adjoints else NONE
        return any(shared & self.facts.aliases.sites(adjoint) for adjoint in adjoints)

    def footprint(self, binding: Binding, loop: Binding) -> Footprint:
        """An array of the size that a comprehension has had can be made again."""
        repeats = binding.operator == slots.MAKE and loop.operator == c.Generate()
        return Footprint() if repeats and binding.arguments[0] is loop.arguments[0] else self.facts.of(binding)

    def as_loop(self, binding: Binding) -> list[Binding] | None:
        """A comprehension as an array and a loop that fills it. None if its items have no value to start with."""
        if binding.operator != c.Generate():
            return [binding]
        code, (turn,), array, (size,) = Builder(), binding.blocks, binding.target, binding.arguments
        code.span = binding.span
        if (blank := _blank(code, array.type.arguments[0])) is None:
            return None
        code.add(Binding(array, slots.MAKE, (size, blank), (), binding.span))
        last = code.prim("-", size, Const(1))
        self.facts.sizes.learn(code.bindings[-1:])
        store = Binding(Var("", UNIT), slots.FILL, (array, turn.parameters[0], turn.result), (), binding.span)
        code.emit(c.For(1), (Const(0), last), UNIT, [Block(turn.parameters, (*turn.bindings, store), NOTHING)])
        return code.bindings

    def merged(self, first: Binding, second: Binding) -> list[Binding] | None:
        """One loop, and the bindings that take its states apart. None if a turn would then see other values."""
        (leading,), step, code = first.blocks, _step(first), Builder()
        index = leading.parameters[0]
        trailing = slots.substituted(second.blocks[0], {second.blocks[0].parameters[0]: index})
        turns_round = _step(second) != step
        if turns_round and len(summed_states(trailing)) < len(trailing.parameters) - 1:
            return None
        code.span = first.span
        following = _next_states(code, leading)
        boundary = {binding.target for binding in code.bindings}
        following += _next_states(code, trailing)
        result = code.pack(following)
        states = (*leading.parameters[1:], *trailing.parameters[1:])
        # Before forwarding, which hides the reads that it removes, and after it, which may end a sum of adjoints.
        turn = Block((index, *states), tuple(code.bindings), result)
        clashes = self.clashes(turn, boundary, turns_round)
        clashes |= self.clashes(turn := slots.forwarded(turn, self.facts, {}), boundary, turns_round)
        # What a turn has made is its own, once it no longer gets that back from a tape.
        if clashes and not clashes.isdisjoint(self.facts.shared(turn)):
            return None
        code.bindings = []
        initial = (*first.arguments[2:], *second.arguments[2:])
        finals = code.carrying(step, second.arguments[:2][:: step * _step(second)], initial, turn)
        count = len(first.arguments) - 2
        slots.bind(code, first.target, finals[:count])
        slots.bind(code, second.target, finals[count:])
        self.facts.sizes.learn(c.walk(turn))
        return code.bindings

    def clashes(self, turn: Block, leading: set[Var], turns_round: bool) -> Sites:
        """What keeps the halves of different turns from passing each other, or second halves that `turn round`."""
        index, facts, halves = turn.parameters[0], self.facts, []
        for half in (True, False):
            accesses = list(facts.accesses(b for b in turn.bindings if (b.target in leading) == half))
            halves.append(
                [joined(map(facts.own, accesses)), joined(facts.own(b) for b in accesses if not is_slot(b, index))]
            )
        (whole, stray), (later, later_stray) = halves
        clashes = whole.clashes(later_stray) | stray.clashes(later)
        if turns_round:
            clashes |= later.clashes(later_stray)
        return clashes


def _blank(code: Builder, type_: Type) -> Atom | None:
    if type_.name == "*":
        parts = [part for argument in type_.arguments if (part := _blank(code, argument))]
        return code.pack(parts) if len(parts) == len(type_.arguments) else None
    if type_.name == "array":
        return code.emit(c.MakeArray(), (), type_)
    return Const(_BLANKS[type_]) if type_ in _BLANKS else None


def _next_states(code: Builder, turn: Block) -> list[Atom]:
    """Add the bindings of a turn, and give what its states become."""
    count, last = len(turn.parameters) - 1, turn.tail
    if count > 1 and last and last.operator == c.MakeTuple():
        code.bindings += turn.bindings[:-1]
        return [*last.arguments]
    code.bindings += turn.bindings
    return code.unpack(turn.result, count)
