"""A loop that counts is reversed by one that counts back. Each value that it saves gets one flat array, a *tape*.

for i = 1 to n do x := sin !x done    saves cos x in tape.(i - 1), and goes back by    d_x := times tape.(i - 1) !d_x
"""

from functools import partial

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Const, Var
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.types import FLOAT, INT, array_of
from nablam.passes.ad.pullback.places import ZERO, Leaf, adjoint_name
from nablam.passes.ad.pullback.residuals import READ_AGAIN, Role
from nablam.passes.ad.pullback.scopes import Scopes


class Loop:
    """A `for` loop, a `Fold` or a comprehension."""

    def __init__(self, writer: Scopes, binding: Binding) -> None:
        w, (body,) = writer, binding.blocks
        self.writer, self.binding, self.arguments, self.states = w, binding, w.arguments(binding), body.parameters[1:]
        self.generates, shape = binding.operator == c.Generate(), w.flow.shape(binding.target)
        self.shadowed = self.generates and w.layout.is_shadowed(shape)
        self.step = binding.operator.step if isinstance(binding.operator, c.For) else 1
        self.ends = self.arguments[:2]
        if self.generates:
            self.ends = [Const(0), w.having(Role.OPTIONAL, w.prim("-", self.arguments[0], Const(1)))]
        self.carried = [(state, k) for state in self.states for k in range(w.width(state))]

        def turn() -> Atom:
            result = w.body(body)
            return w.box(body.result, shape.item()) if self.generates and not self.shadowed else result

        parameters = [Var(body.parameters[0].name or "i", INT), *map(w.fresh, self.states)]
        w.atoms[body.parameters[0]] = parameters[0]
        width = w.layout.width(shape.item()) if self.shadowed else len(self.carried)
        self.scope = w.scope(turn, parameters, body.result if width else NOTHING, width, parameters[:1])

    def position(self, index: Atom) -> Atom:
        low = self.ends[:: self.step][0]
        return index if isinstance(low, Const) and low.value == 0 else self.writer.prim("-", index, low)

    def new_tapes(self) -> dict[Var, Atom]:
        def turns() -> Atom:
            return w.prim("+", self.position(high), Const(1))

        w, count, tapes = self.writer, self.arguments[0], {}
        low, high = self.ends[:: self.step]
        if self.scope.saved and not self.generates:
            plain = isinstance(low, Const) and low.value in (0, 1)  # Then an empty loop's count cannot wrap.
            count = (
                w.prim("max", Const(0), turns())
                if plain
                else w.branch(w.prim("<=", low, high), turns, lambda: Const(0))
            )
        for value in self.scope.saved:
            slot, name = w.slot(value), self.scope.name_of(value).removesuffix("_tape") + "_tape"
            tapes[value] = w.emit(c.Prim("Array.make"), [count, w.fill(slot, None)], array_of(slot), name=name)
        return tapes

    def forward(self) -> Atom:
        def turn() -> Atom:
            result = w.resume(self.scope)
            for value, tape in self.tapes.items():
                w.prim(".()<-", tape, self.position(index), w.fill(w.slot(value), value))
            return result

        w, target, self.tapes = self.writer, self.binding.target, self.new_tapes()
        index, *states = self.scope.forward.parameters
        w.later(self.backward, self.scope.has_work or self.carried)  # A loop with no turn passes its adjoint on.
        if not self.generates:
            initial = dict(zip(states, self.arguments[2:], strict=True))
            final = w.fold("loop", self.step, self.ends, index, initial, lambda: w.unpack(turn(), len(states)))
            return w.pack(final, target.name)
        block = w.build(turn, [index])
        values = w.stable(
            target, w.emit(c.Generate(), self.arguments, array_of(block.result.type), [block], target.name)
        )
        self.shadow = w.shadow(target, self.arguments[0]) if self.shadowed else NOTHING
        return w.pack([values, self.shadow]) if self.shadowed else values

    def backward(self) -> None:
        """It carries the adjoints of the states that a turn changes, and sums for outer variables."""

        def load(value: Var) -> Atom:
            return w.open(w.emit(READ_AGAIN, [self.tapes[value], self.position(index)], w.slot(value)), value)

        def turn() -> list[Atom]:
            values = [w.named(scope.name_of(value), partial(load, value)) for value in self.tapes]
            seeds = w.peek((self.shadow, index)) if self.shadowed else [varying.get(x, incoming[x]) for x in incoming]
            found = w.replay(scope, [*values, index, *seeds])
            return [*[found.get(x, ZERO) for x in varying], *[w.prim("+.", sums[x], found[x]) for x in sums]]

        def run() -> list[Atom]:
            way = (
                -self.step if varying or not self.only_reads() else 1
            )  # Turns that need no order go up, as vectors do.
            return w.fold("loop_back", way, self.ends[:: way * self.step], index, initial, turn)

        w, scope, index = self.writer, self.scope, Var(self.scope.forward.parameters[0].name, INT)
        incoming = {x: amount or ZERO for x, amount in zip(self.carried, w.take(self.binding.target), strict=True)}
        varying = {
            x: _carrier(x) for x, seed in zip(incoming, scope.seeds, strict=False) if scope.outputs.get(x) is not seed
        }
        sums = {x: _carrier(x) for x in scope.outputs if x not in incoming}
        initial = {varying[x]: incoming[x] for x in varying} | {sums[x]: w.adjoints.pop(x, ZERO) for x in sums}
        gates = {w.gates.get(amount) for amount in incoming.values() if amount is not ZERO}
        if len(gates) == 1 and (gate := gates.pop()) and self.only_reads():
            chosen = w.branch(w.prim("=", gate, ZERO), lambda: w.pack([*initial.values()]), lambda: w.pack(run()))
            final = w.unpack(chosen, len(initial))
        else:
            final = run()
        w.pass_on(sums, final[len(varying) :])
        incoming |= zip(varying, final, strict=False)
        w.share(self.binding.arguments[2:], [w.width(state) for state in self.states], [*incoming.values()])

    def only_reads(self) -> bool:
        """If so, no adjoint comes in but that of the result, and where that is zero there is nothing to do."""
        return all(
            isinstance(operator, c.Field | c.MakeTuple | c.If | c.Match | c.For)
            or (isinstance(operator, c.Prim) and operator.name in _READING)
            for operator in (binding.operator for binding in c.walk(*self.binding.blocks))
        )


_READING = {".()", "!", "Array.length", *[name for name, row in PRIMITIVES.items() if row.run]}


def _carrier(leaf: Leaf) -> Var:
    return Var(adjoint_name(leaf[0]) or "d", FLOAT)
