"""Bring differentiated code into the form that reverses best: few calls, and loops that count."""

from collections import Counter

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.effects import never_returns
from nablam.lang.graphs import components
from nablam.lang.rewrite import Rewriter
from nablam.lang.tracing import is_traced
from nablam.lang.types import INT
from nablam.passes.ad.activity import entries_of, inside_of
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.counted import as_loops
from nablam.passes.loops.recursion import LoopBuilder, loops_to_functions
from nablam.passes.simplify.inline import Inliner

# A call keeps a backpropagator, so it costs more here than elsewhere. These are sizes up to which one is inlined.
EVERYWHERE, AT_ITS_ONLY_CALL = 40, 400
# Reversing a branch or a loop goes through all that is inside it. To keep the work linear, one past this depth becomes
# a function.
DEEPEST = 16


def count_loops(program: Program, traced: str) -> Program:
    """A `while` loop becomes a function, which `pullback` can reverse whether it counts or not."""
    inside = inside_of(program)
    whiles = {b for f in inside for b in c.walk(program.functions[f]) if b.operator == c.While()}
    program = lift_lambdas(loops_to_functions(program, whiles)) if whiles else program
    loops = as_loops(program, traced)
    return inline_calls(evolve(program, functions=program.functions | loops), traced) if loops else program


def outline_deep_code(program: Program) -> Program:
    deep = {f: _Outliner(f).block(body) for f in inside_of(program) if _depth(body := program.functions[f]) > DEEPEST}
    return lift_lambdas(evolve(program, functions=program.functions | deep)) if deep else program


def _depth(block: Block) -> int:
    return max([1 + _depth(inner) for binding in block.bindings for inner in binding.blocks], default=0)


def inline_calls(program: Program, traced: str) -> Program:
    program = lift_lambdas(program)
    graph = {function: c.mentions(program.functions[function]) for function in inside_of(program)}
    calls, entries = Counter(f for callees in graph.values() for f in callees), entries_of(program)
    inliner, functions = _Inliner({}, differentiates=True), dict(program.functions)
    for component in components(graph):
        for function in component:
            body = functions[function] = inliner.tidy(functions[function])
            small = c.size(body) <= (AT_ITS_ONLY_CALL if calls[function] == 1 else EVERYWHERE)
            small = small and not is_traced(function, traced)
            if small and function not in entries and set(component).isdisjoint(c.mentions(body)):
                inliner.small[function] = body
    return c.prune(evolve(program, functions=functions))


class _Inliner(Inliner):
    """Past a check that two lengths agree, one name serves for both. A backward pass has no check to say so."""

    def binding(self, binding: Binding) -> Atom:
        result = super().binding(binding)
        if binding.operator == c.If() and binding.blocks[0].tail and never_returns(binding.blocks[0].tail.operator):
            match self.made.get(self.arguments(binding)[0]):
                case Binding(operator=c.Prim("<>"), arguments=[a, b]) if a.type == INT:
                    self.ranges.learn_equal(a, b)
        return result


class _Outliner(LoopBuilder):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.enclosing, self.depth = function, 0

    def binding(self, binding: Binding) -> Atom:
        if not binding.blocks or isinstance(binding.operator, c.Region):
            return super().binding(binding)
        outer, self.depth = self.depth, self.depth + 1
        if outer < DEEPEST:
            result = super().binding(binding)
        else:
            self.depth = 1
            result = self.recursion("inner", {}, binding.target.type, lambda _: Rewriter.binding(self, binding))
        self.depth = outer
        return result
