"""A function that differentiated code calls gives its result and a backpropagator.

A backpropagator takes the adjoint of the result, and gives those of the parameters. Functions that tail-call each
other in a *circle* also take the backpropagator of all that came `earlier`. So the forward pass stays a loop, and the
backward pass, once `defun` has seen it, is a loop over a list.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Var
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.types import UNIT, Type, arrow, tuple_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback.layout import adjoint_type
from nablam.passes.ad.pullback.places import ZERO
from nablam.passes.ad.pullback.scopes import Scopes


class Calls:
    """`pending` lists the versions of functions that have been asked for, with a backpropagator or plain."""

    def __init__(self, writer: Scopes, activity: Activity) -> None:
        def has_adjoints(body: Block) -> bool:
            shapes = [writer.flow.shape(variable) for variable in c.variables(body)]
            held = any(writer.layout.width(shape) or writer.layout.is_shadowed(shape) for shape in shapes)
            return held or "#defer" in c.primitives_in(body)

        self.writer, self.bodies = writer, activity.program.functions
        graph = {f: c.mentions(self.bodies[f]) for f in activity.inside}
        jumps = {f: [callee for callee, _ in c.tail_calls(self.bodies[f])] for f in graph}
        self.active = reaching([f for f in graph if has_adjoints(self.bodies[f])], graph)
        self.recursive = {f for group in components(graph) if is_cyclic(group, graph) for f in group}
        self.circles = {f: group for group in components(jumps) if is_cyclic(group, jumps) for f in group}
        self.pending: list[tuple[Function, bool]] = []
        self.version = cache(self._version)

    def widths(self, function: Function) -> list[int]:
        return [self.writer.width(parameter) for parameter in self.bodies[function].parameters]

    def result_width(self, function: Function) -> int:
        return self.writer.layout.width(self.writer.flow.result(function))

    def answer(self, function: Function) -> int:
        """The width of what a backpropagator gives. Those of a circle all give the same, with zeros to spare."""
        return max(sum(self.widths(member)) for member in self.circles.get(function, [function]))

    def _version(self, function: Function, with_back: bool) -> Function:
        def back_type(width: int) -> Type:
            return arrow([adjoint_type(width)], adjoint_type(self.answer(function)))

        self.pending.append((function, with_back))
        plain = self.writer.signature(function, self.bodies[function])
        if not with_back:
            return plain
        earlier = [back_type(sum(self.widths(function)))] if function in self.circles else []
        result = tuple_of([plain.result, back_type(self.result_width(function))])
        return evolve(plain, name=f"{plain.name}_forward", parameters=(*plain.parameters, *earlier), result=result)

    def backpropagator(self, name: str, width: int, body: Callable[[list[Atom]], Atom]) -> Atom:
        w, seed = self.writer, Var("d_y" if width else "", adjoint_type(width))
        block = w.build(lambda: body(w.unpack(seed, width)), [seed])
        function = Function(name, (seed.type,), block.result.type, w.span, w.origin)
        w.define(function, block)
        return w.closure(function)

    def call(self, function: Function, binding: Binding) -> Atom:
        def back() -> None:
            seed = w.pack([amount or ZERO for amount in w.take(binding.target)])
            amounts = w.emit(c.Apply(), [backpropagator, seed], adjoint_type(answer))
            w.share(binding.arguments, widths, w.unpack(amounts, answer))

        w, widths, answer = self.writer, self.widths(function), self.answer(function)
        arguments = w.arguments(binding)
        if function in self.circles:
            spare = [ZERO] * (answer - sum(widths))
            arguments.append(self.backpropagator(f"{function.name}_start", sum(widths), lambda d: w.pack([*d, *spare])))
        both = w.call(self.version(function, True), *arguments)
        result, backpropagator = w.field(both, 0, binding.target.name or "y"), w.field(both, 1, f"{function.name}_back")
        w.later(back)
        return result

    def with_back(self, function: Function) -> Block:
        """A recursive function makes a backpropagator for each way out, which holds only what that way needs."""

        def finish(path: list[Binding], values: Sequence[Atom], results: Sequence[Atom], widths: list[int]) -> Atom:
            def back(seeds: list[Atom]) -> Atom:
                found = w.replay(scope, seeds)
                own = w.pack([found.get((p, k), ZERO) for p in body.parameters for k in range(w.width(p))])
                return w.emit(c.Apply(), [*earlier, own], adjoint_type(self.answer(function))) if earlier else own

            handed_on = Binding(Var("", UNIT), c.MakeTuple(), tuple(values), (), w.span)
            scope = w.close(Block((), (*path, *w.bindings, handed_on), NOTHING), results, widths, None)
            return self.backpropagator(f"{function.name}_back", sum(widths), back)

        def way(block: Block, fields: Sequence[Var], path: list[Binding]) -> Atom:
            tail = block.tail if function in self.recursive else None
            callee = tail.operator.function if tail and isinstance(tail.operator, c.Call) else None
            if fields:
                w.enter_case(block, fields)
            if not tail or not (callee in self.circles.get(function, ()) or isinstance(tail.operator, c.If | c.Match)):
                result = w.body(block)
                return w.pack([result, finish(path, [result], [block.result], [self.result_width(function)])])
            w.body(Block(block.parameters, block.bindings[:-1], NOTHING))
            w.span, arguments = tail.span, w.arguments(tail)
            if callee:
                back = finish(path, arguments, tail.arguments, self.widths(callee))
                return w.call(self.version(callee, True), *arguments, back)
            path, steps, blocks = [*path, *w.bindings], w.steps or [], []
            for case in tail.blocks:
                w.steps, fields = list(steps), w.case_fields(case)
                blocks.append(w.build(partial(way, case, fields, path), fields))
            return w.emit(tail.operator, arguments, blocks[0].result.type, blocks)

        w, body = self.writer, self.bodies[function]
        parameters = [w.fresh(parameter) for parameter in body.parameters]
        earlier = [Var("earlier", type_) for type_ in self.version(function, True).parameters[len(parameters) :]]
        w.steps, w.span = [], function.span
        block, w.steps = w.build(partial(way, body, (), []), [*parameters, *earlier]), None
        return block
