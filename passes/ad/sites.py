"""The derivative calls of a program, and which of them run inside which."""

from collections.abc import Collection

from attrs import frozen

from nablam.lang import core as c
from nablam.lang.core import Atom, Binding, Function, Program
from nablam.lang.forms import operands
from nablam.lang.graphs import components, reaching
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.rewrite import Rewriter


@frozen
class Chosen(c.Prim):
    """A derivative call that this run of the pass is to remove."""


def function_of(closure: Binding) -> Function:
    assert isinstance(closure.operator, c.Closure)
    return closure.operator.function


class Nesting:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.graph = c.call_graph(program.functions)
        closures, calls = operands(program), c.applications(DERIVATIVES, *program.bodies)
        self.differentiated = {b: function_of(closures[b.arguments[0]]) for b in calls}
        self.hosts = {b: f for f, body in program.functions.items() for b in c.walk(body) if b in self.differentiated}

    def reaching_itself(self) -> Binding | None:
        """A call that may run again while it is running. No number of static rewrites would remove it."""
        component = {f: number for number, group in enumerate(components(self.graph)) for f in group}
        return next((b for b, host in self.hosts.items() if component[host] == component[self.differentiated[b]]), None)

    def innermost(self) -> list[Binding]:
        """The calls in which no other runs."""
        differentiating = reaching(self.hosts.values(), self.graph)
        return [b for b, f in self.differentiated.items() if f not in differentiating]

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
            return self.emit(Chosen(binding.operator.name), self.arguments(binding), target.type, name=target.name)
        return super().binding(binding)
