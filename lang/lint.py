"""Warnings about a program that has passed inference."""

from collections.abc import Iterator, Sequence
from itertools import count

from nablam.lang import syntax as s
from nablam.lang.diagnostics import Notice, Span
from nablam.lang.patterns import ROOT, Decision, Equals, Failure, Leaf, Length, Place, Switch, Tag, Test, decide, leaves
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.printer import show_term
from nablam.lang.type_errors import describe
from nablam.lang.types import FLOAT, Type, tuple_of
from nablam.lang.unify import Solver

_Path = dict[Place, Test]


def warnings(statements: Sequence[s.Statement], solver: Solver) -> Iterator[Notice]:
    for node in (node for statement in statements for node in s.descendants(statement)):
        if isinstance(node, s.Match):
            yield from _coverage(node.cases, node.span, solver)
        if isinstance(node, s.Name):
            yield from _constant_input(node, solver)
        patterns = (
            (node.pattern,) if isinstance(node, s.Binding) else node.parameters if isinstance(node, s.Lambda) else ()
        )
        for pattern in patterns:
            if not isinstance(pattern, s.Name):
                yield from _coverage([s.Case(pattern, None, pattern)], pattern.span, solver)


def _constant_input(name: s.Name, solver: Solver) -> Iterator[Notice]:
    if (name.instance and solver.differentiated(name.binder.type)) if name.binder else name.name in DERIVATIVES:
        type_ = solver.resolve(name.type).arguments[0].arguments[0]
        if "float" not in solver.inside(type_) and not solver.variables([type_]):
            message = f"the input of this derivative is {describe(solver.readable(type_)[0])}, which holds no float"
            yield Notice(message, name.span, "only floats have derivatives; everything else is copied from the input")


def _coverage(cases: Sequence[s.Case], span: Span, solver: Solver) -> Iterator[Notice]:
    decision = decide(cases, lambda type_: solver.variants[solver.head(type_).name], span)
    if (path := _path_to_failure(decision, solver)) is not None:
        yield Notice(
            f"no case matches a value such as `{show_term(_example(ROOT, cases[0].pattern.type, path, solver))}`", span
        )
    reached = {leaf.case for leaf in leaves(decision)}
    for number, case in enumerate(cases):
        if number not in reached:
            yield Notice("this case is never reached: those before it take all its values", case.pattern.span)


def _path_to_failure(decision: Decision | None, solver: Solver) -> _Path | None:
    match decision:
        case Failure():
            return {}
        case Leaf(otherwise=otherwise):
            return _path_to_failure(otherwise, solver)
        case Switch(place, _, branches, default):
            options = [(_untested(decision, solver), default)] if default else []
            for test, branch in [*options, *branches.items()]:
                if (path := _path_to_failure(branch, solver)) is not None:
                    return path | {place: test}
    return None


def _untested(switch: Switch, solver: Solver) -> Test:
    """A test that no branch of the switch makes."""
    candidates: Iterator[Test]
    match next(iter(switch.branches)):
        case Tag():
            candidates = map(Tag, count())
        case Length():
            candidates = map(Length, count())
        case Equals(bool(value)):
            return Equals(not value)
        case Equals(str()):
            candidates = (Equals("*" * n) for n in count())
        case _:
            candidates = (Equals(float(n) if solver.head(switch.type) == FLOAT else n) for n in count())
    return next(test for test in candidates if test not in switch.branches)


def _example(place: Place, type_: Type, path: _Path, solver: Solver) -> s.Term:
    """A pattern for the values at `place` that take `path`."""
    type_ = solver.head(type_)
    if type_.name == "*":
        return s.Tuple(tuple(_example(Place(place, None, i), t, path, solver) for i, t in enumerate(type_.arguments)))
    match path.get(place):
        case Equals(value):
            return s.Literal(value)
        case Length(length) as test:
            return s.Array(
                tuple(_example(Place(place, test, i), type_.arguments[0], path, solver) for i in range(length))
            )
        case Tag(tag) as test:
            variant = solver.variants[type_.name]
            fields = variant.fields(type_, tag)
            argument = _example(Place(place, test), tuple_of(fields), path, solver) if fields else None
            return s.Construct(variant.constructors[tag].name, argument)
    return s.Wildcard()
