"""Widening: active floats get the strategy's type `num`, and their arithmetic its chain rule.

The analysis has given every variable and every place a type: `float`, `num`, or for what may outlive its call,
`kept`. A float is converted where it moves from one to another.
"""

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.primitives import MARKERS, PRIMITIVES
from nablam.lang.types import FLOAT, Type
from nablam.passes.ad.activity import Activity
from nablam.passes.ad.strategy import Strategy
from nablam.passes.analysis.flow import Shape
from nablam.passes.analysis.retype import Reshaper, Retyper


def widen(activity: Activity, strategy: Strategy) -> Program:
    return strategy.link(_Widener(activity, strategy).program(activity.program))


class _Widener(Reshaper):
    """Inside code has a `context`: an entry starts it, and every other function takes it first."""

    def __init__(self, activity: Activity, strategy: Strategy) -> None:
        self.strategy, escaping = strategy, activity.escaping()
        self.inside = activity.inside.keys() - activity.entries

        def leaf(shape: Shape) -> Type | None:
            return None if shape.type != FLOAT else strategy.kept if shape in escaping else strategy.num

        variants = strategy.variants | activity.program.variants
        super().__init__(Retyper(activity.flow, activity.changed.__contains__, leaf, variants, "active"))
        self.context: Atom | None = None
        strategy.expect(
            self.type_of(b.target) for b in c.walk(*self.flow.program.bodies) if b.operator == c.Region("#run")
        )
        self.types.variants |= strategy.answers

    def signature(self, function: Function, body: Block) -> Function:
        widened = super().signature(function, body)
        if function not in self.inside:
            return widened
        return evolve(widened, parameters=(self.strategy.context, *widened.parameters))

    def function(self, function: Function, body: Block) -> Block:
        if function not in self.inside:
            return self.block(body)
        self.context = context = Var("context", self.strategy.context)
        block, self.context = self.block(body), None
        return evolve(block, parameters=(context, *block.parameters))

    def body(self, block: Block) -> Atom:
        outer = self.context
        result, self.context = self.convert(super().body(block), self.types.type(self.flow.exits[block])), outer
        return result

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
        return self.use("load", atom) if wanted == num else self.use("keep", self.context, atom)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if isinstance(operator, c.Call | c.Closure) and operator.function in self.inside:
            assert self.context
            operator = evolve(operator, function=self.functions[operator.function])
            return self.emit(operator, [self.context, *self.arguments(binding)], self.type_of(target), name=target.name)
        if isinstance(operator, c.Region):
            if operator.is_plain:
                return self.named(target.name, lambda: self.body(binding.blocks[0]))
            assert self.context
            emit = self.strategy.keep_block if operator.name == "#keep" else self.strategy.run_block
            return emit(self, binding, self.context)
        if not isinstance(operator, c.Prim):
            return super().binding(binding)
        if operator.name in MARKERS:
            return self.marker(operator.name[1:], binding)
        if self.flow.ports[binding]:
            return super().binding(binding)
        operands, num = self.arguments(binding), self.strategy.num
        if self.context and PRIMITIVES[operator.name].partials and self.type_of(target) == num:
            active = tuple([operand.type != FLOAT for operand in operands])
            operation = self.strategy.operation(PRIMITIVES[operator.name], active, binding.span)
            converted = [self.convert(x, type_) for x, type_ in zip(operands, operation.parameters[1:], strict=True)]
            return self.call(operation, self.context, *converted, name=target.name)
        values = [
            self.convert(new, FLOAT) if old.type == FLOAT else new
            for old, new in zip(binding.arguments, operands, strict=True)
        ]
        return self.emit(operator, values, target.type, name=target.name)

    def marker(self, name: str, binding: Binding) -> Atom:
        arguments = self.arguments(binding)
        if name == "primal":
            return self.convert(arguments[0], FLOAT)
        if name == "start":
            self.context = self.call(self.strategy.function(name, self.span), c.NOTHING, name="context")
            return c.NOTHING
        assert self.context
        function = self.strategy.function(name, self.span)
        converted = [self.convert(x, type_) for x, type_ in zip(arguments, function.parameters[1:], strict=True)]
        return self.call(function, self.context, *converted)
