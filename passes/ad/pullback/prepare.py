"""Bring differentiated code into the form that reverses best: few calls, no local ref, and loops that count."""

from collections import Counter
from collections.abc import Callable

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program
from nablam.lang.graphs import components
from nablam.lang.rewrite import Rewriter
from nablam.passes.ad.activity import entries_of, inside_of
from nablam.passes.ad.pullback.counted import as_fold
from nablam.passes.ad.pullback.variables import promote_refs
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops.recursion import LoopBuilder, loops_to_functions
from nablam.passes.simplify.inline import Inliner

# A call keeps a backpropagator, so it costs more here than elsewhere. These are sizes up to which one is inlined.
EVERYWHERE, AT_ITS_ONLY_CALL = 40, 400
# Reversing a branch or a loop goes through all that is inside it. To keep the work linear, one past this depth becomes
# a function.
DEEPEST = 16


def prepare(program: Program) -> Program:
    # Inlining brings a ref to the function that makes it, and a `while` loop without its refs may count.
    program = _rewrite(_inline(lift_lambdas(program)), lambda _, body: promote_refs(body))
    whiles = {b for f in inside_of(program) for b in c.walk(program.functions[f]) if b.operator == c.While()}
    program = _inline(lift_lambdas(loops_to_functions(program, whiles)))
    return lift_lambdas(_rewrite(program, lambda function, body: _Outliner(function).block(body)))


def _rewrite(program: Program, change: Callable[[Function, Block], Block]) -> Program:
    changed = {function: change(function, program.functions[function]) for function in inside_of(program)}
    return evolve(program, functions=program.functions | changed)


def _inline(program: Program) -> Program:
    graph = {function: c.mentions(program.functions[function]) for function in inside_of(program)}
    calls, entries = Counter(f for callees in graph.values() for f in callees), entries_of(program)
    inliner, functions = Inliner({}, differentiates=True), dict(program.functions)
    for component in components(graph):
        for function in component:
            body = functions[function] = inliner.tidy(functions[function])
            if len(component) == 1 and (fold := as_fold(function, body)):
                body = functions[function] = inliner.tidy(fold)
                calls[function] -= 1
            small = c.size(body) <= (AT_ITS_ONLY_CALL if calls[function] == 1 else EVERYWHERE)
            if small and function not in entries and set(component).isdisjoint(c.mentions(body)):
                inliner.small[function] = body
    return c.prune(evolve(program, functions=functions))


class _Outliner(LoopBuilder):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.name, self.origin, self.depth = function.name, function.origin, 0

    def binding(self, binding: Binding) -> Atom:
        if not binding.blocks or isinstance(binding.operator, c.Prim):
            return super().binding(binding)
        outer, self.depth = self.depth, self.depth + 1
        if outer < DEEPEST:
            result = super().binding(binding)
        else:
            self.depth = 1
            result = self.recursion(self.name, {}, binding.target.type, lambda _: Rewriter.binding(self, binding))
        self.depth = outer
        return result
