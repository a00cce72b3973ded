"""The derivative calls of a program, and which of them run inside which."""

from collections.abc import Collection

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Function, Program
from nablam.lang.diagnostics import Error
from nablam.lang.forms import operands
from nablam.lang.graphs import components
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.rewrite import Rewriter
from nablam.passes.ad.tapes import sources

# Each level of nesting about doubles the code, at best. No round may start from more bindings than this.
LARGEST = 250_000
MAY_FOLD = 2_000


def function_of(closure: Binding) -> Function:
    assert isinstance(closure.operator, c.Closure)
    return closure.operator.function


class Nesting:
    """`differentiated` has each derivative call with its function, and `levels` the calls by how deep others nest in
    them: at 0, those in which no other runs. `reentrant` has the calls that may run again while they are running.
    No number of static rewrites would remove one of those, and the levels then mean nothing.

    A `_backward` counts as a call of each function whose tape it may get, and calls whose tapes meet go together.
    """

    def __init__(self, program: Program) -> None:
        self.program, closures, graph = program, operands(program), c.call_graph(program.functions)
        calls = c.applications(DERIVATIVES, *program.bodies)
        self.differentiated = {call: function_of(closures[call.arguments[0]]) for call in calls}
        runs = {call: [function] for call, function in self.differentiated.items()}
        runs |= {half: [self.differentiated[maker] for maker in makers] for half, makers in sources(program).items()}
        own = {f: [b for b in c.walk(body) if b in runs] for f, body in program.functions.items()}
        graph = {f: [*callees, *[g for call in own[f] for g in runs[call]]] for f, callees in graph.items()}
        self.reentrant: list[Binding] = []
        depth: dict[Function, int] = {}  # How many calls may run one inside another, during a function.
        for group in components(graph):
            inner = [(call, g) for f in group for call in own[f] for g in runs[call]]
            self.reentrant += [call for call, g in inner if g not in depth]
            depths = [depth.get(callee, 0) for f in group for callee in graph[f]]
            depth |= dict.fromkeys(group, max([*depths, *[depth.get(g, 0) + 1 for _, g in inner]], default=0))
        self.levels: dict[int, list[Binding]] = {}
        for call in calls:
            self.levels.setdefault(max(depth[function] for function in runs[call]), []).append(call)

    def innermost(self) -> list[Binding]:
        """Calls that keep their tape have a round to themselves, since their adjoints are laid out differently."""
        return [call for call in self.levels[0] if call.operator != c.Prim("_forward")] or self.levels[0]

    def refuse_explosion(self) -> None:
        """Refuse now what would take minutes to grow past the limit. Small code gets its chance to fold away."""
        for level, calls in sorted(self.levels.items(), reverse=True):
            size = c.size(*c.reached_from(self.program, [self.differentiated[call] for call in calls]).values())
            if size > MAY_FOLD and size * 2**level > LARGEST:
                cause = "the derivatives are nested too deep" if level else "there is too much code to differentiate"
                hint = "for a high derivative in one variable use `derivatives`, and otherwise `--ad tower`"
                raise Error("derivative", f"{cause}: it comes to over {LARGEST:,} operations", calls[0].span, hint)

    def choose(self, calls: Collection[Binding]) -> Program:
        """The program with these calls marked `Chosen`."""
        return _Chooser(set(calls)).program(self.program)


class _Chooser(Rewriter):
    def __init__(self, chosen: set[Binding]) -> None:
        super().__init__()
        self.chosen = chosen

    def binding(self, binding: Binding) -> Atom:
        if binding in self.chosen and isinstance(binding.operator, c.Prim):
            target = binding.target
            return self.emit(c.Chosen(binding.operator.name), self.arguments(binding), target.type, name=target.name)
        return super().binding(binding)
