"""The text of each variable of a stage: its stem, with a number only where that would clash."""

from collections.abc import Container, Iterable, Mapping, Sequence

from attrs import evolve

from nablam.lang.core import Var
from nablam.lang.library import PRELUDE, contents
from nablam.lang.names import RESERVED, Names, plain
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES

ACTIVE = "•"  # Before a variable that holds an active float.


class Namer:
    """Gives each variable its text.

    Top-level names are unique, and the user's choose first. A local name hides no other local, and nothing that its
    definition mentions. It is free again where its scope ends.
    """

    def __init__(self, top_level: Sequence[Var], origins: Mapping[Var, str], active: Container[Var]) -> None:
        self.active = active
        self.given: dict[Var, str] = {}
        self.names = Names({*RESERVED, *PRIMITIVES})
        self.bind(variable for variable in top_level if origins.get(variable) == variable.name)
        self.names = Names({*RESERVED, *PRIMITIVES, *contents(PRELUDE).definitions, *self.given.values()})
        self.bind([variable for variable in top_level if variable not in self.given])
        self.globals = dict(self.given)

    def bind(self, variables: Iterable[Var]) -> None:
        for variable in variables:
            self.given[variable] = self.names.fresh(plain(variable.name or "t"))

    def top_level(self, binding: s.Binding) -> s.Node:
        mentioned = [self.globals.get(name.binder, "") if name.binder else name.name for name in s.names(binding)]
        self.names = Names({*RESERVED, *mentioned})
        return self.node(binding)

    def node(self, node: s.Node) -> s.Node:
        match node:
            case s.Name(_, binder) if binder:
                return evolve(node, name=ACTIVE * (binder in self.active) + self.given[binder])
            case s.Let((s.Binding(pattern, value) as binding,), recursive=False):
                renamed = self.node(value)  # First, so that the names inside it are free again.
                self.bind(s.binders(pattern))
                return evolve(node, bindings=(s.map_children(binding, self.node, value=renamed),))
            case s.Let():
                self.bind(s.defined(node))
            case s.Lambda(parameters):
                return self.scoped(node, parameters)
            case s.Case(pattern) | s.Comprehension(pattern):
                return self.scoped(node, [pattern])
            case s.For():
                return self.scoped(node, node.patterns)
            case s.Block():
                return self.scoped(node, [])
        return s.map_children(node, self.node)

    def scoped(self, node: s.Node, patterns: Sequence[s.Term]) -> s.Node:
        with self.names.scope():
            self.bind(s.binders(*patterns))
            return s.map_children(node, self.node)
