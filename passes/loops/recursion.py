"""Loops as tail-recursive local functions, for the passes that must carry something from one turn to the next.

while test do body done    becomes    let rec loop () = if test then (body; loop ()) in loop ()
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.rewrite import Build, Rewriter
from nablam.lang.types import CONS, INT, NIL, UNIT, Type, list_of, tuple_of

Again = Callable[[Sequence[Atom]], Atom]  # Emits the call that starts the next turn.


class LoopBuilder(Rewriter):
    """`enclosing` is the function that is being rewritten."""

    enclosing = Function("main", (), UNIT, origin="main")

    def recursion(self, name: str, states: Mapping[Var, Atom], result: Type, body: Callable[[Again], Atom]) -> Atom:
        """Define a local function of the states, and call it on their first values."""
        parameters = [*states] or [Var("", UNIT)]
        function = Function(
            f"{self.enclosing.name}_{name}",
            tuple([p.type for p in parameters]),
            result,
            self.span,
            self.enclosing.origin,
        )

        def again(values: Sequence[Atom]) -> Atom:
            return self.call(function, *values or [NOTHING])

        self.define(function, self.build(lambda: body(again), parameters))
        return again([*states.values()])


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
        outer, self.enclosing = self.enclosing, function
        block, self.enclosing = self.block(body), outer
        return block

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.loops:
            return super().binding(binding)
        arguments, body = self.arguments(binding), binding.blocks[-1]
        if isinstance(binding.operator, c.While):
            return self.repeat(*binding.blocks)
        index = Var(body.parameters[0].name or "i", INT)
        if not isinstance(binding.operator, c.Loop):
            return self.generate(arguments[0], index, body)
        states = {
            Var(state.name, state.type): first for state, first in zip(body.parameters[1:], arguments[2:], strict=True)
        }
        step = binding.operator.step
        return self.count("loop", step, arguments[:2], index, states, lambda: self.inline(body, [index, *states]))

    def count(
        self, name: str, step: int, ends: Sequence[Atom], index: Var, states: Mapping[Var, Atom], body: Build
    ) -> Atom:
        """`body` gives the next values of the states, and this the last."""

        def go_on(again: Again, following: Atom) -> Atom:
            return again([self.prim("+" if step > 0 else "-", index, Const(1)), *self.unpack(following, len(states))])

        def test_first(again: Again) -> Atom:
            past = self.prim(">" if step > 0 else "<", index, last)
            return self.branch(past, lambda: self.pack([*states]), lambda: go_on(again, body()))

        def test_last(again: Again) -> Atom:
            following = body()
            return self.branch(self.prim("<>", index, last), lambda: go_on(again, following), lambda: following)

        first, last = ends
        loop = partial(self.recursion, name, {index: first, **states}, tuple_of([state.type for state in states]))
        if any(map(is_modest, ends)):
            return loop(test_first)
        entered = self.prim("<=" if step > 0 else ">=", first, last)  # No int need lie past the last one.
        return self.branch(entered, lambda: loop(test_last), lambda: self.pack([*states.values()]))

    def repeat(self, test: Block, body: Block) -> Atom:
        def go_on(again: Again) -> Atom:
            self.body(body)
            return again([])

        return self.recursion(
            "loop", {}, UNIT, lambda again: self.branch(self.body(test), lambda: go_on(again), lambda: NOTHING)
        )

    def generate(self, size: Atom, index: Var, body: Block) -> Atom:
        """The items gather in a list, so that each resumption of a continuation finishes an array of its own."""

        def turn() -> Atom:
            return self.construct(made.type, CONS, self.inline(body, [index]), made)

        self.prim("Array.make", size, NOTHING)  # This refuses a size that no array can have.
        made, last, k = Var("made", list_of(body.result.type)), self.prim("-", size, Const(1)), Var("i", INT)
        items = self.count("fill", 1, [Const(0), last], index, {made: self.construct(made.type, NIL)}, turn)
        backwards, read = self.prim("Array.of_list", items), c.Prim(".()", in_bounds=True)
        item = self.build(lambda: self.emit(read, [backwards, self.prim("-", last, k)], body.result.type), [k])
        return self.emit(c.Generate(), [size], backwards.type, [item])
