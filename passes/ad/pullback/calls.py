"""A function that differentiated code calls gives its result and a backpropagator.

A backpropagator takes the adjoint of the result, and gives those of the parameters. Functions that tail-call each
other in a *circle* also take the backpropagator of all that came `earlier`. So the forward pass stays a loop, and the
backward pass, once `defun` has seen it, is a loop over a list.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from functools import cache

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Var
from nablam.lang.effects import allocates, never_returns, writes
from nablam.lang.graphs import components, is_cyclic, reaching
from nablam.lang.types import FLOAT, UNIT, Type, arrow, tuple_of
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.pullback import places, scopes
from nablam.passes.ad.pullback.adjoints import ZERO
from nablam.passes.ad.pullback.early import Way, early_functions, ways_out
from nablam.passes.ad.pullback.layout import Leaf, adjoint_type
from nablam.passes.ad.pullback.writer import Writer


class Version(Enum):
    """What a function gives beside its result, and the end of its name."""

    PLAIN = ""
    FORWARD = "_forward"  # A backpropagator.
    BOTH = "_both"  # The adjoints of its parameters, given that of its result: see `early`.


class Calls:
    """`pending` lists the versions of functions that have been asked for."""

    def __init__(self, writer: Writer, activity: Activity) -> None:
        def has_steps(body: Block) -> bool:
            return any(layout.width(flow.shape(variable)) for variable in c.variables(body)) or any(
                b.operator == c.Region("#defer")
                or (writes(b.operator) and layout.is_shadowed(flow.shape(b.arguments[0])))
                or (layout.kept and allocates(b.operator) and layout.is_shadowed(flow.shape(b.target)))
                for b in c.walk(body)
            )

        self.writer, self.bodies, layout, flow = writer, activity.program.functions, writer.layout, writer.flow
        inside = {f: self.bodies[f] for f in activity.inside}
        graph, jumps = c.call_graph(inside), {f: [callee for callee, _ in c.tail_calls(inside[f])] for f in inside}
        self.active = reaching([f for f in graph if has_steps(inside[f])], graph)
        self.recursive = {f for group in components(graph) if is_cyclic(group, graph) for f in group}
        self.inputs = {f: [leaf for p in inside[f].parameters for leaf in layout.leaves(p)] for f in graph}
        # A circle goes by its member with the most inputs. Its backpropagators all give that many, with zeros to spare.
        self.circles: dict[Function, Function] = {}
        for group in components(jumps):
            if is_cyclic(group, jumps):
                self.circles |= dict.fromkeys(group, max(group, key=lambda f: len(self.inputs[f])))
        self.early = {} if layout.kept else early_functions(layout, inside, self.circles)
        self.ways = {  # The calls whose adjoint is known from a seed, and while a function is written, from its `d_y`.
            call: way
            for run in c.walk(*[inside[f] for f in activity.entries])
            if run.operator == c.Region("#run")
            for call, way in ways_out(run.blocks[0], self.early).items()
            if way.seed
        }
        self.d_y: Atom = NOTHING
        self.pending: list[tuple[Function, Version]] = []
        self.version = cache(self._version)

    def answer(self, function: Function) -> Sequence[Leaf]:
        """What a backpropagator gives the adjoints of."""
        return self.inputs[self.circles.get(function, function)]

    def _version(self, function: Function, version: Version) -> Function:
        self.pending.append((function, version))
        w, plain = self.writer, self.writer.signature(function, self.bodies[function])
        if version is Version.PLAIN:
            return plain
        answer, name = _type_of(self.answer(function)), plain.name + version.value
        if version is Version.BOTH:
            both = tuple_of([FLOAT, *[leaf.type for leaf in self.answer(function)]])
            return evolve(plain, name=name, parameters=(*plain.parameters, FLOAT), result=both)
        earlier = [arrow([_type_of(self.inputs[function])], answer)] if function in self.circles else []
        result = tuple_of([plain.result, arrow([adjoint_type(w.layout.width(w.flow.result(function)))], answer)])
        return evolve(plain, name=name, parameters=(*plain.parameters, *earlier), result=result)

    def backpropagator(self, name: str, leaves: Sequence[Leaf], body: Callable[[list[Atom]], Atom]) -> Atom:
        w, seed = self.writer, Var("d_y" if leaves else "", _type_of(leaves))
        return w.lambda_(name, [seed], lambda: body(w.unpack(seed, len(leaves))), w.enclosing.origin)

    def call(self, function: Function, binding: Binding) -> Atom:
        def back() -> None:
            amounts = w.emit(c.Apply(), [backpropagator, w.pack(w.adjoints.take(binding.target))], _type_of(answer))
            w.adjoints.give(inputs, w.unpack(amounts, len(answer)))

        w, answer, way = self.writer, self.answer(function), self.ways.get(binding)
        arguments, inputs = w.arguments(binding), w.layout.entering(binding)
        if way:
            both = w.call(self.version(function, Version.BOTH), *arguments, self.adjoint_by(way))
            names = [f"d_{p.name}" for p in self.bodies[function].parameters for _ in w.layout.leaves(p)]
            result = w.field(both, 0, w.layout.stem(binding.target) or f"{function.name}_out") if answer else both
            amounts = [w.field(both, k, name) for k, name in enumerate(names, 1)]
            w.later(lambda: w.adjoints.give(inputs, amounts))
            return result
        if function in self.circles:
            spare = [ZERO] * (len(answer) - len(inputs))
            arguments.append(self.backpropagator(f"{function.name}_start", inputs, lambda d: w.pack([*d, *spare])))
        both = w.call(self.version(function, Version.FORWARD), *arguments)
        stem = function.name if binding.target.name in ("", "y") else binding.target.name
        result, backpropagator = w.field(both, 0, w.layout.stem(binding.target)), w.field(both, 1, f"{stem}_back")
        w.later(back)
        return result

    def adjoint_by(self, way: Way) -> Atom:
        w = self.writer
        amount = w.atom(way.seed) if way.seed else self.d_y
        for binding, position in reversed(way.steps):
            match binding.operator, position:
                case (c.Prim("~-."), _) | (c.Prim("-."), 1):
                    amount = w.prim("~-.", amount)
                case c.Prim("*." | "times"), _:
                    amount = w.prim("times", w.atom(binding.arguments[1 - position]), amount)
                case c.Prim("/."), _:
                    amount = w.prim("times", w.prim("/.", Const(1.0), w.atom(binding.arguments[1])), amount)
        return amount

    def body(self, function: Function, version: Version) -> Block:
        """A recursive function has a backward pass for each way out, which holds only what that way needs."""

        def finish(path: list[Binding], values: Sequence[Atom], results: Sequence[Leaf]) -> Sequence[Atom]:
            """The backward pass of a way that has come along `path`, and hands on `values`."""

            def adjoints(seeds: Sequence[Atom]) -> Sequence[Atom]:
                found = scopes.replay(w, scope, seeds)
                return [found.get(leaf, ZERO) for leaf in self.inputs[function]]

            def back(seeds: Sequence[Atom]) -> Atom:
                own = w.pack(adjoints(seeds))
                return w.emit(c.Apply(), [*extra, own], _type_of(self.answer(function))) if earlier else own

            handed_on = Binding(Var("", UNIT), c.MakeTuple(), tuple(values), (), w.span)
            scope = scopes.close(w, Block((), (*path, *w.bindings, handed_on), NOTHING), None, results)
            if version is Version.BOTH:
                return adjoints(extra)
            return [self.backpropagator(f"{function.name}_back", results, back)]

        def way(block: Block, path: list[Binding]) -> Atom:
            tail = block.tail if function in self.recursive else None
            callee = tail.operator.function if tail and isinstance(tail.operator, c.Call) else None
            jumps = callee in self.circles and self.circles[callee] is self.circles.get(function)
            if not tail or not (jumps or isinstance(tail.operator, c.If | c.Match) or never_returns(tail.operator)):
                result = w.body(block)
                return w.pack([result, *finish(path, [result], w.layout.leaving(block))])
            w.body(Block(block.parameters, block.bindings[:-1], NOTHING))
            w.span, arguments = tail.span, w.arguments(tail)
            if callee:
                return w.call(
                    self.version(callee, version), *arguments, *finish(path, arguments, w.layout.entering(tail))
                )
            if not tail.blocks:
                return w.emit(tail.operator, arguments, signature.result)
            path, steps = [*path, *w.bindings], w.steps or []

            def arm(case: Block) -> Block:
                w.steps, fields = list(steps), places.case_fields(w, tail, case)
                return w.build(lambda: way(places.enter_case(w, tail, case, fields), path), fields)

            return w.several(tail.operator, arguments, [arm(case) for case in tail.blocks], [""])[0]

        w, body, signature = self.writer, self.bodies[function], self.version(function, version)
        parameters, earlier = [w.fresh(parameter) for parameter in body.parameters], function in self.circles
        extra = [Var("earlier" if earlier else "d_y", type_) for type_ in signature.parameters[len(parameters) :]]
        w.steps, w.span, known = [], function.span, self.ways
        if version is Version.BOTH:
            self.ways, self.d_y = self.early[function], extra[0]
        block, w.steps, self.ways = w.build(lambda: way(body, []), [*parameters, *extra]), None, known
        return block


def _type_of(leaves: Sequence[Leaf]) -> Type:
    return tuple_of([leaf.type for leaf in leaves])
