"""What inference leaves open in the answer type of a `shift`, decided by the resets that it can fit.

A function's type says nothing of the shifts in it. So here each use of `each` has the answer type `'b list`, for a new
`'b`, and only the `reset` says that this is a `float list`:

    let each xs = shift (fun k -> List.concat_map k xs)        reset (fun () -> [each [1.0; 2.0]])
"""

from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from nablam.lang.core import Var
from nablam.lang.infer.unify import Kind, Mismatch, Solver
from nablam.lang.parse import syntax as s
from nablam.lang.types import UNIT, Type, match_type, substitute

# For one definition, or they could double with each. Those beyond may get an error that asks for an annotation.
MOST_OPEN_PARTS = 16
MOST_ANSWERS = 1_000


class _Answer(NamedTuple):
    """The answer type of a `shift`, of a `reset`, or of both if the one is seen to run inside the other."""

    shift: Type | None
    reset: Type | None


def answer_of(function: s.Node) -> Type | None:
    """The answer type of a use of `reset` or `shift`."""
    if isinstance(function, s.Name) and not function.binder and function.name in ("reset", "shift"):
        return function.type.arguments[0].arguments[1]
    return None


def open_parts(solver: Solver, answers: Sequence[Type], known: Container[str]) -> tuple[str, ...]:
    """The variables in the answer types of a function's shifts that each use of it may choose anew."""
    parts = solver.generalisable(answer for answer in answers if not solver.head(answer).is_variable)
    return tuple([name for name in parts if name not in known][:MOST_OPEN_PARTS])


def decide_answers(program: s.Block, solver: Solver) -> None:
    """By the `reset` around a shift, or else by the only one that fits. A type that is wholly open stays `unit`."""
    if not any(Kind.ANSWER in kind for kind in set(solver.kinds.values())):
        return

    def closed(type_: Type) -> Type:
        return substitute(solver.resolve(type_), {name: solver.default(name) for name in solver.variables([type_])})

    with suppress(Mismatch):  # The error comes later, with both types and a place.
        finder = _Finder(solver)
        answers = finder.inside(program)
        resets = dict.fromkeys(closed(reset) for _, reset in answers if reset)
        for shift, reset in sorted(answers, key=lambda answer: answer.reset is None):
            own = solver.resolve(shift or UNIT)
            if own.arguments and finder.general.isdisjoint(solver.variables([own])):
                fitting = [other for other in ([closed(reset)] if reset else resets) if match_type(own, other, {})]
                if len(fitting) == 1:
                    solver.unify(own, fitting[0])


class _Finder:
    """`definitions` has the type variables of each definition with its answers, and `general` all such variables."""

    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self.found: list[_Answer] = []
        self.definitions: dict[Var, tuple[tuple[str, ...], list[_Answer]]] = {}
        self.general: set[str] = set()

    def inside(self, node: s.Node) -> list[_Answer]:
        outer, self.found = self.found, []
        s.map_children(node, self.visit)
        inner, self.found = self.found, outer
        return list(dict.fromkeys(inner))

    def visit(self, node: Any) -> Any:
        match node:
            case s.Apply(s.Name("reset") as reset) if own := answer_of(reset):
                self.found += [_Answer(each.shift, each.reset or own) for each in self.inside(node)]
            case s.Name(name) if own := answer_of(node):
                self.found.append(_Answer(own, None) if name == "shift" else _Answer(None, own))
            case s.Name(_, Var() as variable, instance) if variable in self.definitions:
                quantified, answers = self.definitions[variable]
                chosen = dict(zip(quantified, instance, strict=True))
                for answer in answers[:MOST_ANSWERS]:
                    self.found.append(_Answer(*[t and substitute(self.solver.resolve(t), chosen) for t in answer]))
            case s.Let(_, _, quantified):
                answers = self.inside(node)
                self.definitions |= dict.fromkeys(s.defined(node), (quantified, answers))
                self.general.update(quantified)
                self.found += [] if quantified else answers
            case _:
                s.map_children(node, self.visit)
        return node
