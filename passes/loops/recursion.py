"""Loops as tail-recursive local functions, for the passes that must carry something from one turn to the next.

while test do body done    becomes    let rec loop () = if test then (body; loop ()) in loop ()
"""

from collections.abc import Callable, Collection, Mapping, Sequence

from attrs import frozen

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.rewrite import Build, Rewriter
from nablam.lang.types import CONS, INT, NIL, UNIT, Type, list_of, tuple_of

Again = Callable[[Sequence[Atom]], Atom]  # Emits the call that starts the next turn.


@frozen
class Fold(c.For):
    """A `for` loop that carries values, which only `pullback` has, and only while it works.

    The arguments after the two bounds start the parameters after the index, and the block gives their next values.
    It has no turn if the last bound is one step before the first, even where that step wraps.
    """


class LoopBuilder(Rewriter):
    """`origin` is that of the function that is being rewritten."""

    origin = "main"

    def several(
        self, operator: c.Operator, arguments: Sequence[Atom], blocks: Sequence[Block], names: Sequence[str]
    ) -> list[Atom]:
        """Emit a loop or a branch that gives one value for each name."""
        if len(names) == 1:
            return [self.emit(operator, arguments, blocks[-1].result.type, blocks, names[0])]
        whole = self.emit(operator, arguments, blocks[-1].result.type, blocks)
        return [self.field(whole, index, name) for index, name in enumerate(names)]

    def recursion(self, name: str, states: Mapping[Var, Atom], result: Type, body: Callable[[Again], Atom]) -> Atom:
        """Define a local function of the states, and call it on their first values."""
        parameters = [*states] or [Var("", UNIT)]
        function = Function(name, tuple([p.type for p in parameters]), result, self.span, self.origin)

        def again(values: Sequence[Atom]) -> Atom:
            return self.call(function, *values or [NOTHING])

        self.define(function, self.build(lambda: body(again), parameters))
        return again([*states.values()])

    def count(
        self, name: str, step: int, ends: Sequence[Atom], index: Var, states: Mapping[Var, Atom], body: Build
    ) -> Atom:
        """A `Fold` in ordinary code. `body` gives the next values of the states, and this the last."""

        def turn(again: Again) -> Atom:
            def go_on() -> Atom:
                following = self.unpack(body(), len(states))
                return again([self.prim("+" if step > 0 else "-", index, Const(1)), *following])

            return self.branch(self.prim(test, index, bound), lambda: self.pack([*states]), go_on)

        first, last = ends
        test, bound = ">" if step > 0 else "<", last
        if not any(map(is_modest, ends)):  # The index may wrap, so it cannot be trusted to pass `last`.
            empty = self.prim(test, first, last)
            test, bound = "=", self.branch(empty, lambda: first, lambda: self.prim("+", last, Const(step)))
        return self.recursion(name, {index: first, **states}, tuple_of([state.type for state in states]), turn)


def is_modest(bound: Atom) -> bool:
    """Whether it is a constant so small that a loop from it or to it cannot count to where ints wrap."""
    return isinstance(bound, Const) and isinstance(bound.value, int) and abs(bound.value) < 2**32


def loops_to_functions(program: Program, loops: Collection[Binding]) -> Program:
    return _Unlooper(loops).program(program) if loops else program


class _Unlooper(LoopBuilder):
    def __init__(self, loops: Collection[Binding]) -> None:
        super().__init__()
        self.loops = loops

    def function(self, function: Function, body: Block) -> Block:
        outer, self.origin = self.origin, function.origin
        block, self.origin = self.block(body), outer
        return block

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.loops:
            return super().binding(binding)
        arguments, body = self.arguments(binding), binding.blocks[-1]
        if isinstance(binding.operator, c.While):
            return self.repeat(arguments, *binding.blocks)
        index = Var(body.parameters[0].name or "i", INT)
        if isinstance(binding.operator, c.For):
            return self.each(binding.operator.step, arguments, index, body)
        return self.generate(arguments[0], index, body)

    def each(self, step: int, ends: Sequence[Atom], index: Var, body: Block) -> Atom:
        """The test comes before the step, since no int need lie past the last one."""

        def turn(again: Again) -> Atom:
            self.inline(body, [index])
            more = self.prim("<>", index, ends[1])
            return self.branch(more, lambda: again([self.prim("+", index, Const(step))]), lambda: NOTHING)

        entered = self.prim("<=" if step > 0 else ">=", *ends)
        return self.branch(entered, lambda: self.recursion("loop", {index: ends[0]}, UNIT, turn), lambda: NOTHING)

    def repeat(self, initial: Sequence[Atom], test: Block, body: Block) -> Atom:
        """In `pullback` it may carry values. Both blocks take them and give them back, the test after its answer."""

        def turn(again: Again) -> Atom:
            goes_on, *tested = self.unpack(self.inline(test, states), 1 + len(states))
            return self.branch(
                goes_on, lambda: again(self.unpack(self.inline(body, tested), len(states))), lambda: self.pack(tested)
            )

        states = dict(zip(map(self.fresh, test.parameters), initial, strict=True))
        return self.recursion("loop", states, body.result.type, turn)

    def generate(self, size: Atom, index: Var, body: Block) -> Atom:
        """The items gather in a list, so that each resumption of a continuation finishes an array of its own."""

        def turn() -> Atom:
            return self.construct(made.type, CONS, self.inline(body, [index]), made)

        self.prim("Array.make", size, NOTHING)  # This refuses a size that no array can have.
        made, last, k = Var("made", list_of(body.result.type)), self.prim("-", size, Const(1)), Var("i", INT)
        items = self.count("fill", 1, [Const(0), last], index, {made: self.construct(made.type, NIL)}, turn)
        backwards = self.prim("Array.of_list", items)
        item = self.build(lambda: self.prim(".()", backwards, self.prim("-", last, k)), [k])
        return self.emit(c.Generate(), [size], backwards.type, [item])
