"""Entering and leaving a derivative call.

A call becomes a function that copies its input, runs the user's function and collects the results. It is still
code on plain floats. Where a float becomes active or stops being so, it has a *marker*: a stand-in, to which each
strategy gives its own meaning. `lang/primitives/markers.py` and `core.Region` declare them.

    vjp f x dy    becomes    #start; let inputs = map #track x in
                             let y = #run (let y = f (copy inputs) in #defer (visit2 #seed y dy); map #primal y) in
                             (y, map #adjoint inputs)
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.diagnostics import NOWHERE
from nablam.lang.forms import operands
from nablam.lang.rewrite import Build
from nablam.lang.types import FLOAT, INT, UNIT, array_of, arrow, uncurry
from nablam.passes.ad.floats import FLOATS, FloatWalker
from nablam.passes.ad.sites import function_of
from nablam.passes.ad.tapes import open_tapes
from nablam.passes.analysis.flow import Flow, within

ACTIVATING = frozenset({"#perturb", "#track", "#variable"})
CONSUMING = frozenset({"#tangent", "#seed", "#derivative", "#varies"})

# What each primitive is called in dumps. Reverse mode comes last, because the closures that it leaves would blur the
# analysis of the others.
MODES = {"jvp": "jvp", "derivatives": "derivatives", "vjp": "vjp", "_forward": "pullback"}
REVERSE = ("vjp", "_forward")

Run = Callable[..., Atom]


def expand_calls(program: Program, names: Collection[str]) -> Program:
    """Expand the chosen calls of these primitives."""
    program = open_tapes(program) if "_forward" in names else program
    return _Expander(program, names).finish(program)


def isolate(program: Program, bindings: Collection[Binding]) -> Program:
    """Copy all data that goes in and out of these primitives, so that no other code shares its representation."""
    return _Isolator(program, bindings).finish(program)


class Boundary(FloatWalker):
    """A rewriter that can emit markers. A function value is made anew for each primitive that still takes it."""

    def __init__(self, program: Program) -> None:
        super().__init__(program.variants)
        self.original, self.closures = program, operands(program)
        self.added: dict[Function, Block] = {}

    @cached_property
    def flow(self) -> Flow:
        return Flow(self.original)

    @cached_property
    def compares_cells(self) -> bool:
        return "==" in c.primitives_in(*self.original.bodies)

    def copy_for(self, value: Atom, *originals: Atom) -> Atom:
        """A copy of `value`, unless nothing could tell: it is one of `originals`, whose arrays no code writes."""
        if not self.has_array(value.type):
            return value
        written = any(part.written for part in within(map(self.flow.shape, originals)))
        return self.copy(value) if written or self.compares_cells else value

    def finish(self, program: Program) -> Program:
        functions = {function: self.block(body) for function, body in program.functions.items()}
        main = self.block(program.main)
        return self.linker.link(Program(program.variants, functions | self.added, main))

    def atom(self, atom: Atom) -> Atom:
        if atom not in self.closures:
            return super().atom(atom)
        function, captures = self.operand(atom)
        return self.closure(function, *captures)

    def binding(self, binding: Binding) -> Atom:
        return c.NOTHING if binding.target in self.closures else super().binding(binding)

    def operand(self, closure: Atom) -> tuple[Function, list[Atom]]:
        """The function and the captures of a function value."""
        return function_of(self.closures[closure]), self.arguments(self.closures[closure])

    def apply(self, closure: Atom, *arguments: Atom, name: str = "") -> Atom:
        function, captures = self.operand(closure)
        return self.call(function, *captures, *arguments, name=name)

    def around(self, closure: Atom, suffix: str, parameters: Sequence[Var], body: Callable[[Run], Atom]) -> Function:
        """A new function of a closure's captures and of `parameters`. Its `body` is given a way to call the closure."""
        f, captures = self.operand(closure)
        own = [Var(getattr(capture, "name", "") or "captured", capture.type) for capture in captures]
        outer, self.owner = self.owner, object()
        block = self.build(lambda: body(lambda *xs: self.call(f, *own, *xs, name="y")), [*own, *parameters])
        self.owner = outer
        function = c.function_for(f"{f.name.removeprefix('apply_')}_{suffix}", block, self.span, f.origin)
        self.added[function] = block
        return function

    def marked(self, name: str, body: Build, result: str = "", *arguments: Atom) -> Atom:
        block = self.build(body)
        return self.emit(c.Region(name), arguments, block.result.type, [block], result)

    def each(self, name: str, value: Atom, result: str = "") -> Atom:
        """A copy of a value, with a marker on each float."""

        def row(part: Atom, copy: Build) -> Atom:
            """`pullback` may have a way to do without the copy."""
            whole = part.type == FLOATS or (part.type.name in self.variants and not self.has_array(part.type))
            return self.marked(name, copy, "", part) if whole and name in ("#track", "#adjoint") else copy()

        return self.marked("#plain", lambda: self.map(value, partial(self.prim, name), name[1:], row), result)

    def seed(self, value: Atom, stock: Atom, mismatch: messages.Mismatch) -> Atom:
        return self.beside(value, stock, mismatch, partial(self.prim, "#seed"), "seed", rebuild=False)

    def perturb(self, value: Atom, tangents: Atom, mismatch: messages.Mismatch = messages.TANGENT) -> Atom:
        stock = tangents if tangents.type == FLOATS else self.stock(tangents)
        return self.beside(value, stock, mismatch, partial(self.prim, "#perturb"), "perturb")

    def probe(self, shape: Atom, scale: Atom) -> Atom:
        count = self.counter("count")
        return self.map(shape, lambda _: self.use("probe", scale, count), "probe")

    def check_linear(self, name: str, rule: Run, x: Atom, y: Atom, value: Atom, change: Atom, given: Atom) -> Atom:
        """Fail unless the rule of the primitive `name` is linear. The last three are as for `is_linear`."""

        def result() -> Atom:
            probe = self.probe(x if name == "custom_jvp" else y, self.use("scale", run))
            return self.flatten(rule(self.copy(x), self.copy(y), probe))

        run = Var("run", INT)
        runs = self.emit(c.Generate(), [Const(2)], array_of(FLOATS), [self.build(result, [run])], "runs")
        linear = self.call(self.linker.function("is_linear", NOWHERE), value, runs, change, given)
        refuse = partial(self.emit, c.Prim("derivative_error"), [Const(messages.NOT_LINEAR[name])], UNIT)
        return self.branch(linear, lambda: c.NOTHING, refuse)


class _Expander(Boundary):
    def __init__(self, program: Program, names: Collection[str]) -> None:
        super().__init__(program)
        self.names = names
        seconds = Counter(b.arguments[0] for b in c.walk(*program.bodies) if b.operator == c.Field(1))
        self.only_second = {pair for pair, count in Counter(c.uses(*program.bodies)).items() if seconds[pair] == count}
        self.gradient_only: set[Atom] = set()  # The calls of `vjp` whose value nothing uses, and which give no pair.

    def binding(self, binding: Binding) -> Atom:
        operator = binding.operator
        if operator == c.Field(1) and binding.arguments[0] in self.gradient_only:
            return self.atom(binding.arguments[0])
        if not isinstance(operator, c.Chosen) or operator.name not in self.names:
            return super().binding(binding)
        closure, *operands = binding.arguments
        if operator.name == "vjp" and binding.target in self.only_second:
            self.gradient_only.add(binding.target)
        bodies: dict[str, tuple[str, Run]] = {
            "jvp": ("d_x", self.jvp),
            "vjp": ("d_y", partial(self.vjp, binding)),
            "_forward": ("", partial(self.pullback, binding)),
            "derivatives": ("order", self.taylor),
        }
        stem, body = bodies[operator.name]
        data = [Var(name, operand.type) for name, operand in zip(("x", stem), operands, strict=False)]

        def entry(f: Run) -> Atom:
            self.prim("#start", Const(operator.name in REVERSE))
            return body(f, *data)

        arguments = [*self.operand(closure)[1], *map(self.atom, operands)]
        return self.call(self.around(closure, MODES[operator.name], data, entry), *arguments, name=binding.target.name)

    def jvp(self, f: Run, x: Atom, d_x: Atom) -> Atom:
        def forward() -> Atom:
            y = f(inputs)
            return self.pack([self.each("#primal", y), self.each("#tangent", y)])

        inputs = self.perturb(x, d_x)
        return self.marked("#run", forward)

    def vjp(self, call: Binding, f: Run, x: Atom, d_y: Atom) -> Atom:
        def forward() -> Atom:
            y = f(self.own(call, inputs))
            self.marked("#defer", lambda: self.seed(y, stock, messages.COTANGENT))
            return c.NOTHING if call.target in self.gradient_only else self.each("#primal", y)

        inputs, stock = (
            self.each("#track", x, "x"),
            self.copy_for(d_y, call.arguments[2]) if d_y.type == FLOATS else self.stock(d_y),
        )
        y, d_x = self.marked("#run", forward, "y"), self.each("#adjoint", inputs, "d_x")
        return d_x if call.target in self.gradient_only else self.pack([y, d_x])

    def pullback(self, call: Binding, f: Run, x: Atom) -> Atom:
        def forward() -> Atom:
            y = self.copy(f(self.own(call, inputs)))
            value, d_y = self.each("#primal", y), Var("d_y", y.type)
            before = self.build(lambda: self.seed(y, self.stock(d_y), messages.COTANGENT), [d_y])
            after = self.build(lambda: self.each("#adjoint", inputs, "d_x"))
            return self.pack(
                [value, self.emit(c.Region("#keep"), (), arrow([y.type], x.type), [before, after], "back")]
            )

        inputs = self.each("#track", x, "x")
        return self.marked("#run", forward)

    def own(self, call: Binding, inputs: Atom) -> Atom:
        """A function that may overwrite its inputs gets a copy, as does one that could tell that it has none."""
        function = function_of(self.closures[call.arguments[0]])
        parts = within(self.flow.parameters(function)[-1:])
        overwrites = self.has_array(inputs.type) and not self.flow.written_by([function]).isdisjoint(parts)
        return self.copy(inputs) if overwrites or self.compares_cells else inputs

    def taylor(self, f: Run, x: Atom, order: Atom) -> Atom:
        def forward() -> Atom:
            y, k = f(self.prim("#variable", x, order)), Var("k", INT)
            item = self.build(lambda: self.prim("#derivative", y, k), [k])
            return self.emit(c.Generate(), [self.prim("+", order, Const(1))], array_of(FLOAT), [item])

        self.use("check_order", order, Const(messages.HIGHEST_ORDER), Const(messages.ORDER))
        return self.marked("#run", forward)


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
        return self.each("#primal", value)

    def wrap(self, closure: Atom) -> Atom:
        data = [Var("", type_) for type_ in uncurry(closure.type)[0]]
        wrapper = self.around(closure, "isolated", data, lambda f: self.rebuilt(f(*map(self.rebuilt, data))))
        return self.closure(wrapper, *self.operand(closure)[1])
