"""A loop that counts is reversed by one that counts back. Each value that it saves gets one flat array, a *tape*.

for i = 1 to n do x := sin !x done    saves cos x in tape.(i - 1), and goes back by    d_x := times tape.(i - 1) !d_x

Many values share a tape of tuples. So do a few where each turn needs the one before, and flat arrays gain nothing.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Const, Var
from nablam.lang.effects import is_pure, reads
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import FLOAT, INT, UNIT, array_of
from nablam.passes.ad.pullback import places, scopes, slots
from nablam.passes.ad.pullback.adjoints import ZERO
from nablam.passes.ad.pullback.residuals import READ_AGAIN, Role
from nablam.passes.ad.pullback.writer import Writer

MOST_TAPES, MOST_TAPES_IN_SEQUENCE = 8, 3


class Loop:
    """A loop that counts, or a comprehension."""

    def __init__(self, writer: Writer, binding: Binding) -> None:
        w, (body,), shape = writer, binding.blocks, writer.flow.shape(binding.target)
        self.writer, self.binding, self.arguments = w, binding, w.arguments(binding)
        self.generates = binding.operator == c.Generate()
        self.shadowed = self.generates and w.layout.is_shadowed(shape)
        self.step = binding.operator.step if isinstance(binding.operator, c.Loop) else 1
        self.ends = self.arguments[:2]
        if self.generates:
            self.ends = [Const(0), w.residuals.having(Role.OPTIONAL, w.prim("-", self.arguments[0], Const(1)))]
        index, *states = body.parameters
        self.carried = [leaf for state in states for leaf in w.layout.leaves(state)]

        def turn() -> Atom:
            result = w.body(body)
            return places.box(w, body.result, shape.item()) if self.generates and not self.shadowed else result

        w.atoms[index] = self.index = Var(index.name or "i", INT)
        results = w.layout.moved(body.result, shape.item() if self.shadowed else shape)
        self.scope = scopes.both_passes(w, turn, [self.index, *map(w.fresh, states)], [self.index], results)
        seeds = zip(self.carried, self.scope.seeds, strict=False)
        self.changed = [state for state, seed in seeds if self.scope.outputs.get(state) is not seed]
        self.names = dict(zip(self.scope.saved, slots.names(self.scope.forward, self.scope.saved), strict=True))
        self.tapes: dict[Atom, list[Var]] = {}  # Each with the values that it holds.

    def position(self, index: Atom) -> Atom:
        low = self.ends[:: self.step][0]
        return index if isinstance(low, Const) and low.value == 0 else self.writer.prim("-", index, low)

    def turns(self) -> Atom:
        def unless_empty() -> Atom:
            return w.prim("+", self.position(high), Const(1))

        w, (low, high) = self.writer, self.ends[:: self.step]
        if self.generates:
            return self.arguments[0]
        if isinstance(low, Const) and low.value in (0, 1):  # Then an empty loop's count cannot wrap.
            return w.prim("max", Const(0), unless_empty())
        return w.branch(w.prim("<=", low, high), unless_empty, lambda: Const(0))

    def new_tapes(self, saved: Sequence[Var]) -> None:
        w, size = self.writer, self.turns() if saved else NOTHING
        together = len(saved) > (MOST_TAPES_IN_SEQUENCE if self.changed else MOST_TAPES)
        for values in [[*saved]] if together else [[value] for value in saved]:
            blank = w.pack([slots.fill(w, slots.type_for(w, value), None) for value in values])
            name = "tape" if together else f"{self.names[values[0]].removesuffix('_tape')}_tape"
            self.tapes[w.emit(c.Prim("Array.make"), [size, blank], array_of(blank.type), name=name)] = values

    def run(self, way: int, index: Var, states: Mapping[Var, Atom], turn: Callable[[], Atom]) -> Sequence[Atom]:
        """The last values of the states, after a loop through the indices that goes `way`."""
        w, ends = self.writer, self.ends[:: way * self.step]
        return w.carrying(way, ends, [*states.values()], w.build(turn, [index, *states]))

    def forward(self) -> Atom:
        def turn() -> Atom:
            result = scopes.resume(w, self.scope)
            for tape, values in self.tapes.items():
                held = w.pack([slots.fill(w, slots.type_for(w, value), value) for value in values])
                w.emit(save, [tape, self.position(self.index), held], UNIT)
            return result

        # The count of a loop's turns may wrap, and then its tape is too short.
        save = c.Prim(".()<-", in_bounds=self.generates, purpose="tape")
        w, target, item = self.writer, self.binding.target, self.scope.forward.result
        # A new array that nothing writes is the tape of its own items.
        own = [
            x for x in self.scope.saved if x is item and self.generates and w.flow.shape(target) not in w.layout.written
        ]
        self.new_tapes([value for value in self.scope.saved if value not in own])
        w.later(self.backward, self.scope.has_work or self.carried)  # A loop with no turn passes its adjoint on.
        if not self.generates:
            initial = dict(zip(self.scope.forward.parameters[1:], self.arguments[2:], strict=True))
            return w.pack(self.run(self.step, self.index, initial, turn), target.name)
        block, name = w.build(turn, [self.index]), w.layout.stem(target) if self.shadowed else target.name
        values = w.emit(c.Generate(), self.arguments, array_of(block.result.type), [block], name)
        self.tapes |= {values: own} if own else {}
        places.stable(w, w.flow.shape(target), values)
        self.shadow = places.shadow(w, target, self.arguments[0]) if self.shadowed else NOTHING
        return w.pack([values, self.shadow]) if self.shadowed else values

    def backward(self) -> None:
        """It carries the adjoints of the states that a turn changes, and sums for outer variables."""

        def load(tape: Atom, values: Sequence[Var]) -> Iterator[tuple[Var, Atom]]:
            names = [self.names[value] for value in values]
            whole = w.emit(
                READ_AGAIN, [tape, self.position(index)], tape.type.arguments[0], name=names[0] * (len(names) == 1)
            )
            held = [whole] if len(names) == 1 else [w.field(whole, i, name) for i, name in enumerate(names)]
            return ((value, slots.unwrap(w, slot, value)) for value, slot in zip(values, held, strict=True))

        def turn() -> Atom:
            loaded = dict(pair for tape in self.tapes.items() for pair in load(*tape))
            values = [loaded[value] for value in scope.saved]
            seeds = (
                w.adjoints.peek((self.shadow, index))
                if self.shadowed
                else [varying.get(x, incoming[x]) for x in incoming]
            )
            found = scopes.replay(w, scope, [*values, index, *seeds])
            return w.pack([*[found.get(x, ZERO) for x in varying], *[w.adjoints.plus(sums[x], found[x]) for x in sums]])

        def run() -> Atom:
            way = -self.step if varying or not self.only_reads() else 1  # Turns in any order go up, as vectors do.
            return w.pack(self.run(way, index, initial, turn))

        w, scope, index = self.writer, self.scope, Var(self.index.name, INT)
        incoming = dict(zip(self.carried, w.adjoints.take(self.binding.target), strict=True))
        varying = {x: Var(x.name or "d", FLOAT) for x in self.changed}
        sums = {x: Var(x.name or "d", FLOAT) for x in scope.outputs if x not in incoming}
        initial = {varying[x]: incoming[x] for x in varying} | {sums[x]: w.adjoints.sums.pop(x, ZERO) for x in sums}
        gates = {w.adjoints.gates.get(amount) for amount in incoming.values() if amount is not ZERO}
        if len(gates) == 1 and (gate := gates.pop()) and self.only_reads():
            whole = w.branch(w.prim("=", gate, ZERO), lambda: w.pack([*initial.values()]), run)
        else:
            whole = run()
        final = dict(zip([*varying, *sums], w.unpack(whole, len(initial)), strict=True))
        w.adjoints.give(sums, [final[x] for x in sums])
        if incoming:
            w.adjoints.give(w.layout.entering(self.binding), [final.get(x, incoming[x]) for x in incoming])

    def only_reads(self) -> bool:
        """If so, no adjoint comes in but that of the result, and where that is zero there is nothing to do."""
        return all(
            isinstance(operator, c.If | c.Match | c.Loop)
            or reads(operator)
            or (isinstance(operator, c.Prim) and bool(PRIMITIVES[operator.name].run))
            or (is_pure(operator) and not isinstance(operator, c.Construct))
            for operator in (binding.operator for binding in c.walk(*self.binding.blocks))
        )
