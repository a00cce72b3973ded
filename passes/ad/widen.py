"""Widening: active floats get the strategy's type `num`, and their arithmetic its chain rule.

The analysis has given every variable and every place a type: `float`, `num`, or for what may outlive its call,
`kept`. A float is converted where it moves from one to another.
"""

from collections.abc import Collection

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, Type
from nablam.passes.ad.activity import Activity, copy_inside
from nablam.passes.ad.boundary import MARKERS, WITH_MARKERS, expand_calls, isolate
from nablam.passes.ad.strategy import Strategy
from nablam.passes.flow import Retyper, Shape


def transform(program: Program, names: Collection[str], strategy: Strategy) -> Program:
    """Remove the chosen calls of the primitives `names`. None of them can run inside another."""
    program, entries = expand_calls(program, names, strategy.context)
    program, inside = copy_inside(
        Program(strategy.variants | program.variants, program.functions, program.main),
        entries,
        strategy.context,
        strategy.suffix,
    )
    activity = Activity(program, inside)
    if fixed := activity.fixed_boundaries():
        activity = Activity(isolate(program, fixed), inside)
    widener = _Widener(activity, strategy, activity.escaping(entries))
    widened = widener.program(activity.program)
    return strategy.link(Program(widener.types.variants, widened.functions, widened.main))


class _Widener(Rewriter):
    def __init__(self, activity: Activity, strategy: Strategy, escaping: Collection[Shape]) -> None:
        super().__init__()
        self.flow, self.inside, self.strategy = activity.flow, activity.inside, strategy

        def leaf(shape: Shape) -> Type | None:
            return None if shape.type != FLOAT else strategy.kept if shape in escaping else strategy.num

        self.types = Retyper(
            self.flow, activity.changed.__contains__, leaf, strategy.variants | activity.program.variants
        )
        self.context: Var | None = None

    def type_of(self, variable: Var) -> Type:
        return self.types.type(self.flow.shape(variable))

    def signature(self, function: Function, body: Block) -> Function:
        return evolve(super().signature(function, body), result=self.types.type(self.flow.result(function)))

    def function(self, function: Function, body: Block) -> Block:
        if function not in self.inside:
            return self.block(body)
        self.context = body.parameters[0]
        block, self.context = self.block(body), None
        return block

    def body(self, block: Block) -> Atom:
        return self.convert(super().body(block), self.types.type(self.flow.exits[block]))

    def arguments(self, binding: Binding) -> list[Atom]:
        atoms, ports = super().arguments(binding), self.flow.ports[binding]
        return [self.convert(atom, self.types.type(port)) for atom, port in zip(atoms, ports, strict=False)] or atoms

    def use(self, name: str, *arguments: Atom) -> Atom:
        return self.call(self.strategy.function(name, self.span), *arguments)

    def convert(self, atom: Atom, wanted: Type) -> Atom:
        num, have = self.strategy.num, atom.type
        if have == wanted:
            return atom
        if wanted == FLOAT:
            return self.use("value" if have == num else "kept_value", atom)
        if have == FLOAT or not self.context:
            return self.use("constant" if wanted == num else "keep_constant", self.convert(atom, FLOAT))
        return self.use("load", atom) if wanted == num else self.use("keep", self.atom(self.context), atom)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if not isinstance(operator, c.Prim):
            return super().binding(binding)
        if operator.name in MARKERS:
            return self.marker(operator.name[1:], self.arguments(binding))
        if self.flow.ports[binding]:
            return super().binding(binding)
        operands, num = self.arguments(binding), self.strategy.num
        if self.context and WITH_MARKERS[operator.name].partials and self.type_of(target) == num:
            active = tuple([operand.type != FLOAT for operand in operands])
            operation = self.strategy.operation(WITH_MARKERS[operator.name], active, binding.span)
            converted = [self.convert(x, type_) for x, type_ in zip(operands, operation.parameters[1:], strict=True)]
            return self.call(operation, self.atom(self.context), *converted, name=target.name)
        values = [
            self.convert(new, FLOAT) if old.type == FLOAT else new
            for old, new in zip(binding.arguments, operands, strict=True)
        ]
        return self.emit(operator, values, target.type, name=target.name)

    def marker(self, name: str, arguments: list[Atom]) -> Atom:
        if name == "start":
            return self.call(self.strategy.function(name, self.span), *arguments, name="context")
        assert self.context
        results = [arguments[0].type.arguments[1]] if name == "run" else []
        function = self.strategy.function(name, self.span, *results, copy=object() if results else None)
        converted = [self.convert(x, type_) for x, type_ in zip(arguments, function.parameters[1:], strict=True)]
        return self.call(function, self.atom(self.context), *converted)
