"""The strategy `tower`: every float becomes a number that is tagged at run time, as `tower.nab` defines it.

It needs no analysis and removes every derivative call at once, also one that can reach itself.

    x * y    becomes    mul_tower x y
"""

from collections.abc import Hashable, Mapping
from pathlib import Path

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Atom, Binding, Const, Function, Program, Var
from nablam.lang.primitives import MARKERS, PRIMITIVES, RULES, Primitive
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, INT, NIL, Type, array_of, arrow, list_of, ref_of, substitute
from nablam.passes.ad.boundary import Boundary, Run
from nablam.passes.ad.checkpoints.effects import Recomputation
from nablam.passes.ad.checkpoints.replay import refuse_cycles, snapshot
from nablam.passes.ad.strategy import Strategy
from nablam.passes.ad.taylor import Taylor
from nablam.passes.drop import drop_below


def tag_floats(program: Program, recomputed: Mapping[Binding, Recomputation], per_place: bool) -> Program:
    """Every derivative call must be expanded. Each checkpoint that cannot be `recomputed` becomes a plain call."""
    program = _RuleWriter(program, recomputed).finish(program)
    strategy = Strategy(program.variants, str(Path(__file__).with_name("tower.nab")), "tower", per_place)
    taylor = Taylor(program.variants, per_place) if "#variable" in c.primitives_in(*program.bodies) else None
    tagger = _Tagger(strategy, taylor)
    tagged = tagger.program(program)
    # All calls share the list of those that run, which `lift` will pass to the functions that need it.
    nobody = tagger.construct(list_of(strategy.context), NIL)
    tagger.add(Binding(tagger.running, c.Prim("ref"), (nobody,), (), tagger.span))
    variants = {name: variant.map_fields(tagger.type) for name, variant in program.variants.items()}
    return strategy.link(drop_below(tagger.bindings, evolve(tagged, variants=variants)))


class _RuleWriter(Boundary):
    """Gives each rule the functions that go through the floats of its data, as leading arguments."""

    def __init__(self, program: Program, recomputed: Mapping[Binding, Recomputation]) -> None:
        super().__init__(program)
        self.recomputed = recomputed
        # Only forward mode transposes a `custom_vjp`, and the test that it is linear is long.
        has_forward = "#perturb" in c.primitives_in(*program.bodies)
        self.tested = [name for name in messages.NOT_LINEAR if has_forward or name != "custom_vjp"]

    def binding(self, binding: Binding) -> Atom:
        if binding.operator == c.Prim("_by_blas"):  # It has no derivative, so the library's loops do the work.
            return self.emit(c.MakeArray(), (), binding.target.type)
        if not (isinstance(binding.operator, c.Prim) and binding.operator.name in RULES):
            return super().binding(binding)
        x, y = binding.arguments[-1], binding.target
        if binding.operator == c.Prim("checkpoint"):
            return self.checkpoint(binding)
        leading = [self.checker(binding), self.over(x.type), self.over(y.type)]
        return self.emit(binding.operator, [*leading, *self.arguments(binding)], y.type, name=y.name)

    def checker(self, rule: Binding) -> Atom:
        def check(run: Run) -> Atom:
            return self.check_linear(name, run, x, y, *arrays) if name in self.tested else c.NOTHING

        assert isinstance(rule.operator, c.Prim)
        arrays = [Var(name, array_of(FLOAT)) for name in ("value", "change", "given")]
        name, x, y = rule.operator.name, Var("x", rule.arguments[-1].type), Var("y", rule.target.type)
        return self.closure(
            self.around(rule.arguments[1], "check", [x, y, *arrays], check), *self.operand(rule.arguments[1])[1]
        )

    def checkpoint(self, binding: Binding) -> Atom:
        def checked(run: Run) -> Atom:
            refuse_cycles(self, y := run(given), how.cyclic)
            return y

        (f, x), y = binding.arguments, binding.target
        how = self.recomputed.get(binding, Recomputation("no derivative call reaches it"))
        if how.obstacle:
            return self.apply(f, self.atom(x), name=y.name)
        captures, given = self.operand(f)[1], Var("x", x.type)
        saved = snapshot(self, [*captures, self.atom(x)] if how.replays else [])
        function = self.closure(self.around(f, "checked", [given], checked), *captures) if how.cyclic else self.atom(f)
        exchange = self.closure(self.linker.function("exchange", self.span, copy=binding))
        return self.emit(
            binding.operator, [exchange, saved, self.over(y.type), function, self.atom(x)], y.type, name=y.name
        )

    def over(self, type_: Type) -> Atom:
        f, value = Var("f", arrow([FLOAT], FLOAT)), Var("x", type_)
        body = self.build(lambda: self.map(value, lambda v: self.emit(c.Apply(), [f, v], FLOAT), "over"), [f, value])
        self.added[function := c.function_for("over", body, self.span)] = body
        return self.closure(function)


class _Tagger(Rewriter):
    def __init__(self, strategy: Strategy, taylor: Taylor | None) -> None:
        super().__init__()
        self.strategy, self.taylor = strategy, taylor
        self.running = Var("running", ref_of(list_of(strategy.context)))
        self.operations: dict[Hashable, Function] = {}

    def type(self, type_: Type) -> Type:
        return substitute(type_, {FLOAT.name: self.strategy.num})

    def use(self, name: str, *arguments: Atom) -> Atom:
        return self.call(self.strategy.function(name, self.span), *arguments)

    def atom(self, atom: Atom) -> Atom:
        return self.use("constant", atom) if isinstance(atom, Const) and atom.type == FLOAT else super().atom(atom)

    def plain(self, atom: Atom, reader: str) -> Atom:
        if isinstance(atom, Const):
            return atom
        return self.each(reader, self.atom(atom), atom.type)

    def each(self, name: str, value: Atom, written: Type) -> Atom:
        """A function of `tower.nab` on a float, or on each of those in arrays. `written` is the type before tagging."""
        if written == FLOAT or self.type(written) == written:
            return self.use(name, value) if written == FLOAT else value
        index = Var("i", INT)
        item = self.build(lambda: self.each(name, self.prim(".()", value, index), written.arguments[0]), [index])
        return self.emit(c.Generate(), [self.prim("Array.length", value)], array_of(item.result.type), [item])

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if self.taylor and isinstance(operator, c.Call | c.Closure) and operator.function in self.taylor.functions:
            self.tagged(operator.function, self.taylor)
        if operator == c.Region("#run"):
            return self.strategy.run_block(self, binding, self.context)
        if operator == c.Region("#keep"):
            return self.strategy.keep_block(self, binding, self.context, Const(messages.REENTERED))
        if isinstance(operator, c.Region):  # What a call defers is its last act, so it may as well happen at once.
            return self.body(binding.blocks[0])
        if not isinstance(operator, c.Prim):
            return super().binding(binding)
        if operator.name in MARKERS:
            return self.marker(operator.name[1:], binding)
        if operator.name in RULES:
            return self.rule(operator.name, binding)
        row = PRIMITIVES[operator.name]
        if row.partials:
            return self.call(self.operation(row), *self.arguments(binding), name=target.name)
        if row.is_blind:
            return super().binding(binding)
        reader = "real" if row.name == "stop_gradient" else "value"
        result = self.emit(operator, [self.plain(x, reader) for x in binding.arguments], target.type, name=target.name)
        return self.each("constant", result, target.type)

    def marker(self, name: str, binding: Binding) -> Atom:
        if name == "start":
            self.context = self.use(name, self.running, *binding.arguments)
            return c.NOTHING
        return self.use(name, *[self.adder()] * (name == "seed"), self.context, *self.arguments(binding))

    def rule(self, name: str, binding: Binding) -> Atom:
        x, y = self.type(binding.arguments[-1].type), self.type_of(binding.target)
        types, texts = (y, x), []
        if name != "checkpoint":
            mismatch = messages.FORWARD_RULE if name == "custom_jvp" else messages.RULE
            types, texts = (x, y), [self.pack([*map(Const, (messages.CAPTURED, messages.NO_SERIES, *mismatch))])]
        function = self.strategy.function(name.lstrip("_"), self.span, *types, copy=binding)
        return self.call(function, self.adder(), self.running, *texts, *self.arguments(binding))

    def adder(self) -> Atom:
        return self.closure(self.operation(PRIMITIVES["+."]))

    def operation(self, row: Primitive) -> Function:
        """A primitive on tagged numbers: the chain rule of `tower.nab`, given the row's own functions."""
        strategy, span, key = self.strategy, self.span, (row.name, self.strategy.per_place and self.span)
        if key in self.operations:
            return self.operations[key]
        operands, reals = ([Var(name, type_) for name in row.operands] for type_ in (strategy.num, FLOAT))
        stem = row.noun or row.name
        operation = self.operations[key] = Function(f"{stem}_tower", (strategy.num,) * len(reals), strategy.num, span)
        real = strategy.declare(f"{stem}_real", self.build(lambda: self.prim(row.name, *reals), reals), span)
        partials = [self.tagged(strategy.partial(row, index, span), strategy) for index in range(len(operands))]
        arithmetic = [self.operation(PRIMITIVES["+."]), self.operation(PRIMITIVES["times"])]
        functions = [*arithmetic, real, self.series(row), operation, *partials]
        rule = strategy.function("unary" if len(operands) == 1 else "binary", span, copy=key)
        body = self.build(lambda: self.call(rule, *map(self.closure, functions), *operands), operands)
        strategy.functions[operation] = body
        return operation

    def series(self, row: Primitive) -> Function:
        if self.taylor:
            return self.tagged(self.taylor.series(row, self.span), self.taylor)
        operands = [Var("", array_of(self.strategy.num)) for _ in row.operands]
        body = self.build(lambda: self.fail("this program makes no series", operands[0].type), operands)
        return self.strategy.declare("no_series", body, self.span)

    def tagged(self, function: Function, owner: Strategy) -> Function:
        """Linked code on floats, made to work on tagged numbers."""
        if function not in self.functions:
            self.functions[function] = self.signature(function, owner.functions[function])
            self.strategy.functions[self.functions[function]] = self.block(owner.functions[function])
        return self.functions[function]
