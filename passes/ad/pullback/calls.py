"""A function that differentiated code calls gives its result and a backpropagator.

A backpropagator takes the adjoint of the result, and gives those of the parameters. Functions that tail-call each
other in a *circle* also take the backpropagator of all that came `earlier`. So the forward pass stays a loop, and the
backward pass, once `defun` has seen it, is a loop over a list.
"""

from collections.abc import Callable, Sequence
from functools import cache

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Function, Var
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.types import UNIT, Type, arrow, tuple_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback import places, scopes
from nablam.passes.ad.pullback.adjoints import ZERO
from nablam.passes.ad.pullback.layout import Leaf, adjoint_type
from nablam.passes.ad.pullback.writer import Writer


class Calls:
    """`pending` lists the versions of functions that have been asked for, with a backpropagator or plain."""

    def __init__(self, writer: Writer, activity: Activity) -> None:
        def has_adjoints(body: Block) -> bool:
            shapes = [writer.flow.shape(variable) for variable in c.variables(body)]
            return any(layout.width(s) or layout.is_shadowed(s) for s in shapes) or any(
                b.operator == c.Region("#defer") for b in c.walk(body)
            )

        self.writer, self.bodies, layout = writer, activity.program.functions, writer.layout
        graph = {f: c.mentions(self.bodies[f]) for f in activity.inside}
        jumps = {f: [callee for callee, _ in c.tail_calls(self.bodies[f])] for f in graph}
        self.active = reaching([f for f in graph if has_adjoints(self.bodies[f])], graph)
        self.recursive = {f for group in components(graph) if is_cyclic(group, graph) for f in group}
        self.inputs = {f: [leaf for p in self.bodies[f].parameters for leaf in layout.leaves(p)] for f in graph}
        # A circle goes by its member with the most inputs. Its backpropagators all give that many, with zeros to spare.
        self.circles: dict[Function, Function] = {}
        for group in components(jumps):
            if is_cyclic(group, jumps):
                self.circles |= dict.fromkeys(group, max(group, key=lambda f: len(self.inputs[f])))
        self.pending: list[tuple[Function, bool]] = []
        self.version = cache(self._version)

    def answer(self, function: Function) -> int:
        """The width of what a backpropagator gives."""
        return len(self.inputs[self.circles.get(function, function)])

    def _version(self, function: Function, with_back: bool) -> Function:
        def back_type(width: int) -> Type:
            return arrow([adjoint_type(width)], adjoint_type(self.answer(function)))

        self.pending.append((function, with_back))
        w, plain = self.writer, self.writer.signature(function, self.bodies[function])
        if not with_back:
            return plain
        earlier = [back_type(len(self.inputs[function]))] if function in self.circles else []
        result = tuple_of([plain.result, back_type(w.layout.width(w.flow.result(function)))])
        return evolve(plain, name=f"{plain.name}_forward", parameters=(*plain.parameters, *earlier), result=result)

    def backpropagator(self, name: str, width: int, body: Callable[[list[Atom]], Atom]) -> Atom:
        w, seed = self.writer, Var("d_y" if width else "", adjoint_type(width))
        block = w.build(lambda: body(w.unpack(seed, width)), [seed])
        function = Function(name, (seed.type,), block.result.type, w.span, w.enclosing.origin)
        w.define(function, block)
        return w.closure(function)

    def call(self, function: Function, binding: Binding) -> Atom:
        def back() -> None:
            amounts = w.emit(c.Apply(), [backpropagator, w.pack(w.adjoints.take(binding.target))], adjoint_type(answer))
            w.adjoints.give(inputs, w.unpack(amounts, answer))

        w, answer = self.writer, self.answer(function)
        arguments, inputs = w.arguments(binding), w.layout.entering(binding)
        if function in self.circles:
            spare = [ZERO] * (answer - len(inputs))
            arguments.append(self.backpropagator(f"{function.name}_start", len(inputs), lambda d: w.pack([*d, *spare])))
        both = w.call(self.version(function, True), *arguments)
        result, backpropagator = w.field(both, 0, binding.target.name or "y"), w.field(both, 1, f"{function.name}_back")
        w.later(back)
        return result

    def with_back(self, function: Function) -> Block:
        """A recursive function makes a backpropagator for each way out, which holds only what that way needs."""

        def finish(path: list[Binding], values: Sequence[Atom], results: Sequence[Leaf]) -> Atom:
            """The backpropagator of a way that has come along `path`, and hands on `values`."""

            def back(seeds: list[Atom]) -> Atom:
                found = scopes.replay(w, scope, seeds)
                own = w.pack([found.get(leaf, ZERO) for leaf in self.inputs[function]])
                return w.emit(c.Apply(), [*earlier, own], adjoint_type(self.answer(function))) if earlier else own

            handed_on = Binding(Var("", UNIT), c.MakeTuple(), tuple(values), (), w.span)
            scope = scopes.close(w, Block((), (*path, *w.bindings, handed_on), NOTHING), None, results)
            return self.backpropagator(f"{function.name}_back", len(results), back)

        def way(block: Block, path: list[Binding]) -> Atom:
            tail = block.tail if function in self.recursive else None
            callee = tail.operator.function if tail and isinstance(tail.operator, c.Call) else None
            jumps = callee in self.circles and self.circles[callee] is self.circles.get(function)
            if not tail or not (jumps or isinstance(tail.operator, c.If | c.Match)):
                result = w.body(block)
                return w.pack([result, finish(path, [result], w.layout.leaving(block))])
            w.body(Block(block.parameters, block.bindings[:-1], NOTHING))
            w.span, arguments = tail.span, w.arguments(tail)
            if callee:
                return w.call(self.version(callee, True), *arguments, finish(path, arguments, w.layout.entering(tail)))
            path, steps = [*path, *w.bindings], w.steps or []

            def arm(case: Block) -> Block:
                w.steps, fields = list(steps), places.case_fields(w, case)
                return w.build(lambda: way(places.enter_case(w, case, fields), path), fields)

            return w.several(tail.operator, arguments, [arm(case) for case in tail.blocks], [""])[0]

        w, body = self.writer, self.bodies[function]
        parameters = [w.fresh(parameter) for parameter in body.parameters]
        earlier = [Var("earlier", type_) for type_ in self.version(function, True).parameters[len(parameters) :]]
        w.steps, w.span = [], function.span
        block, w.steps = w.build(lambda: way(body, []), [*parameters, *earlier]), None
        return block
