"""The strategy `tower`: every float becomes a number that is tagged at run time, as `tower.nab` defines it.

It needs no analysis and removes every derivative call at once, also one that can reach itself.

    x * y    becomes    mul_tower x y
"""

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.graphs import components
from nablam.lang.primitives import DERIVATIVES, PRIMITIVES, Primitive
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import FLOAT, INT, UNIT, Type, ref_of, substitute
from nablam.passes.ad.boundary import MARKERS, expand_calls
from nablam.passes.ad.strategy import Strategy


def transform(program: Program) -> Program:
    strategy = Strategy(program.variants, "tower", "tower")
    expanded, entries = expand_calls(program, DERIVATIVES, strategy.context)
    tagger = _Tagger(strategy, set(entries))
    tagged = tagger.program(expanded)
    # Tags come from one counter. The functions become local to `main`, below it, and `lift` will pass it around.
    graph = {function: c.mentions(body) for function, body in tagged.functions.items()}
    tagger.add(Binding(tagger.calls, c.Prim("ref"), (Const(0),), (), tagger.span))
    for group in components(graph):
        tagger.emit(c.Define(tuple(group)), (), UNIT, [tagged.functions[function] for function in group])
    main = Block((), (*tagger.bindings, *tagged.main.bindings), tagged.main.result)
    variants = {
        name: expanded.variants[name].map_fields(tagger.type) for name in program.variants if name in expanded.variants
    }
    return strategy.link(Program(variants, {}, main))


class _Tagger(Rewriter):
    def __init__(self, strategy: Strategy, entries: set[Function]) -> None:
        super().__init__()
        self.strategy, self.entries = strategy, entries
        self.calls = Var("calls", ref_of(INT))
        self.operations: dict[str, Function] = {}

    def type(self, type_: Type) -> Type:
        return substitute(type_, {FLOAT.name: self.strategy.num})

    def use(self, name: str, *arguments: Atom) -> Atom:
        return self.call(self.strategy.function(name, self.span), *arguments)

    def atom(self, atom: Atom) -> Atom:
        return self.use("constant", atom) if isinstance(atom, Const) and atom.type == FLOAT else super().atom(atom)

    def plain(self, atom: Atom) -> Atom:
        if isinstance(atom, Const):
            return atom
        return self.use("value", self.atom(atom)) if atom.type == FLOAT else self.atom(atom)

    def function(self, function: Function, body: Block) -> Block:
        if function in self.entries:
            self.context = body.parameters[0]
        return self.block(body)

    def binding(self, binding: Binding) -> Atom:
        operator, target = binding.operator, binding.target
        if not isinstance(operator, c.Prim):
            return super().binding(binding)
        if operator.name in MARKERS:
            return self.marker(operator.name[1:], self.arguments(binding))
        row = PRIMITIVES[operator.name]
        if row.partials:
            return self.call(self.operation(row), *self.arguments(binding), name=target.name)
        if not row.run and "'" in row.signature:
            return super().binding(binding)
        result = self.emit(operator, [self.plain(x) for x in binding.arguments], target.type, name=target.name)
        if self.type(target.type) == target.type:
            return result
        return self.use("constant" if target.type == FLOAT else "constants", result)

    def marker(self, name: str, arguments: list[Atom]) -> Atom:
        if name == "start":
            return self.use(name, self.calls)
        results = [arguments[0].type.arguments[1]] if name == "run" else []
        function = self.strategy.function(name, self.span, *results, copy=object() if results else None)
        arithmetic = [self.closure(self.operation(PRIMITIVES["+."]))] if name == "seed" else []
        return self.call(function, *arithmetic, self.atom(self.context), *arguments)

    def operation(self, row: Primitive) -> Function:
        """A primitive on tagged numbers: the chain rule of `tower.nab`, given the row's own functions."""
        if row.name in self.operations:
            return self.operations[row.name]
        strategy, num, stem = self.strategy, self.strategy.num, row.noun or row.name
        operands, reals = [Var(name, num) for name in row.operands], [Var(name, FLOAT) for name in row.operands]
        operation = self.operations[row.name] = Function(f"{stem}_tower", (num,) * len(operands), num, self.span)
        real = Function(f"{stem}_real", (FLOAT,) * len(reals), FLOAT, self.span)
        strategy.functions[real] = self.build(lambda: self.prim(row.name, *reals), reals)
        partials = [self.tagged(strategy.partial(row, index, self.span)) for index in range(len(operands))]
        functions = [self.operation(PRIMITIVES["+."]), self.operation(PRIMITIVES["times"]), real, operation, *partials]
        rule = strategy.function("unary" if len(operands) == 1 else "binary", self.span, copy=row.name)
        strategy.functions[operation] = self.build(
            lambda: self.call(rule, *map(self.closure, functions), *operands), operands
        )
        return operation

    def tagged(self, function: Function) -> Function:
        """Linked code on floats, made to work on tagged numbers."""
        body = self.strategy.functions[function]
        tagged = self.signature(function, body)
        self.strategy.functions[tagged] = self.block(body)
        return tagged
