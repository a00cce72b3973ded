"""Lanes: marks the loops whose turns may run side by side, a binding at a time, as in the lanes of a vector.

Needs a first-order program, and changes no code. Of what it shares with other turns, a turn may only read what none
writes, use its own slots, and add to sums whose partial sums nothing reads. A loop is `exact` if every sum still
gets its terms in the order of the turns. With `--fast-math` that is not needed, and every such loop is `loose`.
Where that holds only if some of its arrays are different ones, the mark ends in `if apart`, and the run must look.

    for i = 0 to n - 1 do for j = 0 to m - 1 do d.(j) <- d.(j) + x.(i).(j) done done

is exact in i, since a turn adds to each `d.(j)` only once.
"""

from collections.abc import Iterator

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Program, Var
from nablam.lang.effects import allocates, reads, stores_in
from nablam.lang.sums import Accumulation, accumulations, summed_states
from nablam.lang.turns import Use, array_uses, clashes
from nablam.passes.optimise.aliases import TooTangled
from nablam.passes.optimise.footprints import NONE, Footprint, Footprints

LARGEST = 3000  # Bindings in a turn.
DEEPEST = 6  # Loops around one that is marked.


def mark_lanes(program: Program, fast_math: bool) -> Program:
    """The very same program if no loop is marked. An innermost loop gains only with `fast_math`."""
    loops = [binding for binding in c.walk(*program.bodies) if c.is_loop(binding)]
    if not any(fast_math or _is_nest(loop) for loop in loops):
        return program
    try:
        marker = _Marker(program, fast_math)
    except TooTangled:
        return program
    functions = {function: marker.block(body, 0) for function, body in program.functions.items()}
    main = marker.block(program.main, 0)
    if not marker.marked:
        return program
    lines = sorted({loop.span.line for loop in marker.marked if not loop.span.source.builtin})
    note = f"Loops whose turns may run side by side: {len(marker.marked)}"
    note += f", from line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""
    return Program(program.variants, functions, main, (note,))


def _is_nest(loop: Binding) -> bool:
    return any(map(c.is_loop, c.walk(*loop.blocks)))


class _Marker:
    def __init__(self, program: Program, fast_math: bool) -> None:
        self.facts, self.fast_math = Footprints(program), fast_math
        self.made, self.marked = self.facts.sizes.made, list[Binding]()
        self.written = NONE.union(*[self.facts.aliases.sites(b.arguments[0]) for b in stores_in(*program.bodies)])

    def block(self, block: Block, depth: int) -> Block:
        return evolve(block, bindings=tuple([self.binding(b, depth) if b.blocks else b for b in block.bindings]))

    def binding(self, binding: Binding, depth: int) -> Binding:
        operator = binding.operator
        counts_up = operator == c.Generate() or (isinstance(operator, c.Loop) and operator.step > 0)
        if isinstance(operator, c.Loop | c.Generate) and counts_up and depth < DEEPEST and (mark := self.mark(binding)):
            operator = evolve(operator, lanes=mark)
            self.marked.append(binding)
        blocks = tuple([self.block(block, depth + c.is_loop(binding)) for block in binding.blocks])
        return evolve(binding, operator=operator, blocks=blocks)

    def mark(self, loop: Binding) -> c.Lanes:
        (turn,), sites = loop.blocks, self.facts.aliases.sites
        if c.size(turn) > LARGEST or self.facts.of(loop).world or not (self.fast_math or _is_nest(loop)):
            return ""
        if len(summed_states(turn)) < len(turn.parameters) - 1:
            return ""
        shared, given = self.facts.shared(turn), set(c.free(turn))
        uses = {array: use for array, use in array_uses(turn).items() if sites(array) & shared}
        if any(self.facts.own(b)[:3] != Footprint()[:3] for b in c.walk(turn) if isinstance(b.operator, c.Call)):
            return ""
        doubtful = [(a, b) for a, b in clashes(uses, self.fast_math) if sites(a) & sites(b)]
        if any(a is b or not given >= {a, b} for a, b in doubtful):
            return ""
        if not self.fast_math:
            sums = [
                each for each in accumulations(turn).values() if Use.ADDS in uses.get(each.store.arguments[0], Use(0))
            ]
            counters = dict(_counters(turn, ()))
            if len({each.store.arguments[0] for each in sums}) < len(sums):
                return ""
            if not all(self.in_order(each, turn.parameters[0], counters[each.store]) for each in sums):
                return ""
            return "exact if apart" if doubtful else "exact"
        return "loose if apart" if doubtful else "loose"

    def in_order(self, sum_: Accumulation, index: Var, counters: tuple[Var, ...]) -> bool:
        """Whether a turn adds to a cell at most once, or no two turns add to the same one."""
        array, position, _ = sum_.store.arguments
        telling = {position, *self.indices_to(array)}
        once = telling.issuperset(counters) and len({addend.path for addend in sum_.addends}) == len(sum_.addends)
        return once or index in telling

    def indices_to(self, array: Atom) -> Iterator[Atom]:
        """The indices on the way to an array, back as far as another index must lead to another array."""
        fields: list[int] = []
        while binding := self.made.get(array):
            array = binding.arguments[0] if binding.arguments else array
            if isinstance(binding.operator, c.Field):
                fields.append(binding.operator.index)
            elif reads(binding.operator) and all(self.is_new(site, fields) for site in self.facts.aliases.sites(array)):
                yield binding.arguments[-1]
                fields = []
            else:
                return

    def is_new(self, site: Var, fields: list[int]) -> bool:
        """Whether that part of every item of an array was made for that item alone."""
        maker = self.made.get(site)
        if maker and maker.operator == c.MakeArray() and not maker.arguments:
            return True
        if not maker or maker.operator != c.Generate() or site in self.written:
            return False
        own: dict[Atom, Binding] = {binding.target: binding for binding in maker.blocks[0].bindings}
        part = own.get(maker.blocks[0].result)
        for field in reversed(fields):
            part = own.get(part.arguments[field]) if part and part.operator == c.MakeTuple() else None
        return bool(part and allocates(part.operator))


def _counters(block: Block, around: tuple[Var, ...]) -> Iterator[tuple[Binding, tuple[Var, ...]]]:
    """Each binding with the indices of the loops around it. That of a `while` is a variable that nothing uses."""
    for binding in block.bindings:
        yield binding, around
        for inner in binding.blocks:
            own = (inner.parameters[:1] or (binding.target,)) if c.is_loop(binding) else ()
            yield from _counters(inner, around + own)
