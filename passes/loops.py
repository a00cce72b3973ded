"""Loops as tail-recursive local functions, for the passes that must carry something from one turn to the next.

while test do body done    becomes    let rec loop () = if test then (body; loop ()) in loop ()
"""

from collections.abc import Callable, Collection, Mapping, Sequence

from attrs import frozen

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import CONS, INT, NIL, UNIT, Type, list_of, tuple_of


@frozen
class Fold(c.For):
    """A `for` loop that carries values, which only `pullback` has, and only while it works.

    The arguments after the two bounds start the parameters after the index, and the block gives their next values.
    """


class LoopBuilder(Rewriter):
    """`origin` is that of the function that is being rewritten."""

    origin = "main"

    def recursive(
        self, name: str, parameters: Sequence[Var], result: Type, body: Callable[[Function], Atom]
    ) -> Function:
        function = Function(name, tuple([p.type for p in parameters]), result, self.span, self.origin)
        self.define(function, self.build(lambda: body(function), parameters))
        return function

    def fold(
        self,
        name: str,
        step: int,
        ends: Sequence[Atom],
        index: Var,
        states: Mapping[Var, Atom],
        body: Callable[[], list[Atom]],
    ) -> list[Atom]:
        """A `Fold` in ordinary code. `states` has the first value of each variable, and this gives the last."""

        def turn(loop: Function) -> Atom:
            def go_on() -> Atom:
                following = body()
                return self.call(loop, self.prim("+" if step > 0 else "-", index, Const(1)), *following)

            return self.branch(self.prim(test, index, bound), lambda: self.pack([*states]), go_on)

        first, last = ends
        if not states:
            self.emit(c.For(step), [first, last], UNIT, [self.build(lambda: self.pack(body()), [index])])
            return []
        test, bound = ">" if step > 0 else "<", last
        if not any(map(is_modest, ends)):  # The index may wrap, so it cannot be trusted to pass `last`.
            empty = self.prim(test, first, last)
            test, bound = "=", self.branch(empty, lambda: first, lambda: self.prim("+", last, Const(step)))
        result = tuple_of([state.type for state in states])
        final = self.call(self.recursive(name, [index, *states], result, turn), first, *states.values())
        return [final] if len(states) == 1 else [self.field(final, i, state.name) for i, state in enumerate(states)]


def is_modest(bound: Atom) -> bool:
    """Whether it is a constant so small that a loop from it or to it cannot count to where ints wrap."""
    return isinstance(bound, Const) and isinstance(bound.value, int) and abs(bound.value) < 2**32


def is_loop(binding: Binding) -> bool:
    return isinstance(binding.operator, c.For | c.While | c.Generate)


def loops_to_functions(program: Program, loops: Collection[Binding]) -> Program:
    return _Unlooper(program, loops).program(program) if loops else program


class _Unlooper(LoopBuilder):
    def __init__(self, program: Program, loops: Collection[Binding]) -> None:
        super().__init__()
        self.variants, self.loops = program.variants, loops

    def function(self, function: Function, body: Block) -> Block:
        outer, self.origin = self.origin, function.origin
        block, self.origin = self.block(body), outer
        return block

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.loops:
            return super().binding(binding)
        match binding.operator, self.arguments(binding):
            case c.For(step), [first, last]:
                return self.count(first, last, step, binding.blocks[0])
            case c.Generate(), [size]:
                return self.generate(size, binding.blocks[0])
        return self.repeat(*binding.blocks)

    def repeat(self, test: Block, body: Block) -> Atom:
        def turn(loop: Function) -> Atom:
            def go_on() -> Atom:
                self.inline(body, ())
                return self.call(loop, NOTHING)

            return self.branch(self.inline(test, ()), go_on, lambda: NOTHING)

        return self.call(self.recursive("loop", [Var("", UNIT)], UNIT, turn), NOTHING)

    def count(self, first: Atom, last: Atom, step: int, body: Block) -> Atom:
        index = Var(body.parameters[0].name or "i", INT)

        def turn(loop: Function) -> Atom:  # The test comes before the step, which would wrap at the largest int.
            self.inline(body, [index])
            more = self.prim("<>", index, last)
            return self.branch(more, lambda: self.call(loop, self.prim("+", index, Const(step))), lambda: NOTHING)

        loop = self.recursive("loop", [index], UNIT, turn)
        entered = self.prim("<=" if step > 0 else ">=", first, last)
        return self.branch(entered, lambda: self.call(loop, first), lambda: NOTHING)

    def generate(self, size: Atom, body: Block) -> Atom:
        """The items gather in a list, so that each resumption of a continuation finishes an array of its own."""
        items = list_of(body.result.type)
        index, made, rest, ordered = Var("i", INT), Var("made", items), Var("rest", items), Var("ordered", items)

        def reverse(again: Function) -> Atom:
            def case(tag: int, fields: Sequence[Var]) -> Atom:
                if tag == NIL:
                    return ordered
                return self.call(again, fields[1], self.construct(items, CONS, fields[0], ordered))

            return self.cases(rest, self.variants, case)

        def turn(loop: Function) -> Atom:
            def go_on() -> Atom:
                more = self.construct(items, CONS, self.inline(body, [index]), made)
                return self.call(loop, self.prim("+", index, Const(1)), more)

            return self.branch(self.prim("<", index, size), go_on, lambda: made)

        self.prim("Array.make", size, NOTHING)  # This refuses a size that no array can have.
        backwards = self.call(self.recursive("fill", [index, made], items, turn), Const(0), self.construct(items, NIL))
        turn_round = self.recursive("reverse", [rest, ordered], items, reverse)
        return self.prim("Array.of_list", self.call(turn_round, backwards, self.construct(items, NIL)))
