"""Entering and leaving a derivative call.

A call becomes a function that copies its input, runs the user's function and collects the results. It is still
code on plain floats. Where a float becomes active or stops being so, it has a *marker*: a stand-in primitive, which
is later replaced by the strategy's function of that name.

    vjp f x dy    becomes    let inputs = map #track x in
                             let y = #run (fun () -> let y = f (copy inputs) in visit2 #seed y dy; map #primal y) in
                             (y, map #adjoint inputs)
"""

from collections.abc import Callable, Collection, Mapping, Sequence

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.primitives import PRIMITIVES, Primitive
from nablam.lang.types import UNIT, Type, uncurry
from nablam.passes.ad.floats import FloatWalker
from nablam.passes.ad.sites import Chosen, function_of, operands

MARKERS: Mapping[str, Primitive] = {
    row.name: row
    for row in [
        Primitive("#start", "unit -> 'context"),
        Primitive("#run", "(unit -> 'a) -> 'a"),
        Primitive("#primal", "float -> float"),
        Primitive("#perturb", "float -> float -> float"),
        Primitive("#tangent", "float -> float"),
        Primitive("#track", "float -> float"),
        Primitive("#seed", "float -> float -> unit"),
        Primitive("#adjoint", "float -> float"),
    ]
}
ACTIVATING = frozenset({"#perturb", "#track"})
WITH_MARKERS = {**PRIMITIVES, **MARKERS}


def expand_calls(program: Program, names: Collection[str], context: Type) -> tuple[Program, list[Function]]:
    """Expand the chosen calls of these primitives. Also gives the new functions, which take the context first."""
    expander = _Expander(program, names, context)
    return expander.finish(program), list(expander.added)


def isolate(program: Program, bindings: Collection[Binding]) -> Program:
    """Copy all data that goes in and out of these primitives, so that no other code shares its representation."""
    return _Isolator(program, bindings).finish(program)


class Boundary(FloatWalker):
    def __init__(self, program: Program) -> None:
        super().__init__(program.variants)
        self.closures = operands(program)
        self.added: dict[Function, Block] = {}

    def finish(self, program: Program) -> Program:
        functions = {function: self.block(body) for function, body in program.functions.items()}
        main = self.block(program.main)
        return self.linker.link(Program(program.variants, functions | self.added, main))

    def operand(self, closure: Atom) -> tuple[Function, list[Atom]]:
        """The function and the captures of a function value."""
        return function_of(self.closures[closure]), self.arguments(self.closures[closure])

    def add_function(
        self, like: Function, suffix: str, parameters: Sequence[Var], body: Callable[[], Atom]
    ) -> Function:
        block, name = self.build(body, parameters), f"{like.name.removeprefix('apply_')}_{suffix}"
        function = Function(name, tuple([p.type for p in parameters]), block.result.type, self.span, like.origin)
        self.added[function] = block
        return function

    def mark(self, name: str, *arguments: Atom) -> Atom:
        return self.emit(c.Prim(name), arguments, uncurry(MARKERS[name].type)[1])

    def each(self, name: str, value: Atom) -> Atom:
        return self.map(value, lambda x: self.mark(name, x), name[1:])

    def thunk(self, name: str, body: Callable[[], Atom]) -> Atom:
        block = self.build(body, [Var("", UNIT)])
        function = Function(name, (UNIT,), block.result.type, self.span)
        self.define(function, block)
        return self.closure(function)

    def run(self, body: Callable[[], Atom]) -> Atom:
        thunk = self.thunk("forward", body)
        return self.emit(c.Prim("#run"), [thunk], thunk.type.arguments[1])

    def seed(self, value: Atom, stock: Atom, given: str, owner: str) -> None:
        with self.supply(stock, given, owner) as take:
            self.visit(value, lambda x: self.mark("#seed", x, take()), "seed")


class _Expander(Boundary):
    def __init__(self, program: Program, names: Collection[str], context: Type) -> None:
        super().__init__(program)
        self.context = context
        self.calls = {b for b in c.walk(*program.bodies) if isinstance(b.operator, Chosen) and b.operator.name in names}
        self.consumed = {call.arguments[0] for call in self.calls}

    def binding(self, binding: Binding) -> Atom:
        operator = binding.operator
        if binding not in self.calls or not isinstance(operator, Chosen):
            return c.NOTHING if binding.target in self.consumed else super().binding(binding)
        f, captures = self.operand(binding.arguments[0])
        _, x, second = self.arguments(binding)
        own = [Var(capture.name if isinstance(capture, Var) else "", capture.type) for capture in captures]
        data = [Var("x", x.type), Var({"jvp": "d_x", "vjp": "d_y"}[operator.name], second.type)]
        body = {"jvp": self.jvp, "vjp": self.vjp}[operator.name]
        entry = self.add_function(
            f,
            operator.name,
            [Var("context", self.context), *own, *data],
            lambda: body(lambda x: self.call(f, *own, x, name="y"), *data),
        )
        context = self.emit(c.Prim("#start"), [c.NOTHING], self.context, name="context")
        return self.call(entry, context, *captures, x, second, name=binding.target.name)

    def jvp(self, f: Callable[[Atom], Atom], x: Atom, d_x: Atom) -> Atom:
        def forward() -> Atom:
            y = f(inputs)
            return self.pack([self.each("#primal", y), self.each("#tangent", y)])

        with self.supply(self.stock(d_x), "the tangent", "the input") as take:
            inputs = self.map(x, lambda v: self.mark("#perturb", v, take()), "perturb")
        return self.run(forward)

    def vjp(self, f: Callable[[Atom], Atom], x: Atom, d_y: Atom) -> Atom:
        def forward() -> Atom:
            y = f(self.copy(inputs))  # f may overwrite its argument, and the inputs are needed afterwards.
            self.seed(y, stock, "the cotangent", "the result")
            return self.each("#primal", y)

        inputs, stock = self.each("#track", x), self.stock(d_y)
        return self.pack([self.run(forward), self.each("#adjoint", inputs)])


class _Isolator(Boundary):
    def __init__(self, program: Program, bindings: Collection[Binding]) -> None:
        super().__init__(program)
        self.isolated = bindings

    def binding(self, binding: Binding) -> Atom:
        if binding not in self.isolated:
            return super().binding(binding)
        arguments = [self.wrap(a) if a in self.closures else self.rebuilt(self.atom(a)) for a in binding.arguments]
        return self.rebuilt(self.emit(binding.operator, arguments, binding.target.type))

    def rebuilt(self, value: Atom) -> Atom:
        return self.map(value, lambda x: x, "copy")

    def wrap(self, closure: Atom) -> Atom:
        f, captures = self.operand(closure)
        parameters = [Var("", type_) for type_ in f.parameters]
        own, rest = parameters[: len(captures)], parameters[len(captures) :]
        wrapper = self.add_function(
            f, "isolated", parameters, lambda: self.rebuilt(self.call(f, *own, *map(self.rebuilt, rest)))
        )
        return self.closure(wrapper, *captures)
