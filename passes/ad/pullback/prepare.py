"""Bring differentiated code into the form that reverses best: few calls, no local ref, and loops that count."""

from collections import Counter
from collections.abc import Callable

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Block, Function, Program, Var
from nablam.lang.graphs import components
from nablam.lang.rewrite import Rewriter
from nablam.lang.types import UNIT
from nablam.passes.ad.activity import entries_of, inside_of
from nablam.passes.ad.pullback.counted import as_fold
from nablam.passes.ad.pullback.variables import promote_refs
from nablam.passes.lift import lift_lambdas
from nablam.passes.loops import LoopBuilder
from nablam.passes.simplify.inline import Inliner

# A call keeps a backpropagator, so it costs more here than elsewhere. These are sizes up to which one is inlined.
EVERYWHERE, AT_ITS_ONLY_CALL = 40, 400
# A branch goes through all that is inside it, so at this depth an arm becomes a function, to keep the work linear.
DEEPEST = 16


def prepare(program: Program) -> Program:
    # Inlining brings a ref to the function that makes it, and a `while` loop without its refs may count.
    program = _inline(_rewrite(_inline(lift_lambdas(program)), promote_refs))
    return _rewrite(program, lambda function, body: _Outliner(function).block(body))


def _rewrite(program: Program, change: Callable[[Function, Block], Block]) -> Program:
    changed = {function: change(function, program.functions[function]) for function in inside_of(program)}
    return lift_lambdas(evolve(program, functions=program.functions | changed))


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
        if not isinstance(binding.operator, c.If | c.Match):
            return super().binding(binding)
        outer, self.depth = self.depth, (self.depth + 1) % DEEPEST
        if self.depth:
            result = super().binding(binding)
        else:
            rest = self.recursive(
                self.name, [Var("", UNIT)], binding.target.type, lambda _: Rewriter.binding(self, binding)
            )
            result = self.call(rest, c.NOTHING)
        self.depth = outer
        return result
