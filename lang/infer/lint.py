"""Warnings about a program that has passed inference."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

from nablam.lang.diagnostics import Notice, Span
from nablam.lang.infer.errors import describe
from nablam.lang.infer.patterns import ROOT, Decision, Leaf, Place, Switch, Test, decide, field_places, leaves
from nablam.lang.infer.unify import Solver, holds
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import DERIVATIVES
from nablam.lang.show.printer import show_term
from nablam.lang.types import CHAR, Type, names_in, tuple_of

_Path = dict[Place, Test]


def warnings(statements: Sequence[s.Statement], solver: Solver) -> Iterator[Notice]:
    for node in s.descendants(*statements):
        match node:
            case s.Name():
                yield from _constant_input(node, solver)
            case s.Apply():
                yield from _negated_power(node)
            case s.Block():
                yield from _idle(node.statements, solver)
            case s.Match(_, cases, handlers):
                yield from _coverage(cases, node.span, solver, whole=bool(cases))
                yield from _coverage(handlers, node.span, solver, whole=False)
            case s.Binding() | s.Lambda():
                for pattern in node.parameters if isinstance(node, s.Lambda) else [node.pattern]:
                    if not isinstance(pattern, s.Name):
                        yield from _coverage([s.Case(pattern, None, pattern)], pattern.span, solver)


def _constant_input(name: s.Name, solver: Solver) -> Iterator[Notice]:
    if (name.instance and solver.differentiated(name.binder.type)) if name.binder else name.name in DERIVATIVES:
        type_ = solver.resolve(name.type).arguments[0].arguments[0]
        if not any(part[0] == "'" or holds(solver.variants, part, {"float": True}) for part in names_in([type_])):
            message = f"the input of this derivative is {describe(solver.readable(type_)[0])}, which holds no float"
            yield Notice(message, name.span, "only floats have derivatives; everything else is copied from the input")


def _idle(statements: Sequence[s.Statement], solver: Solver) -> Iterator[Notice]:
    """What stands before a `;` and looks as if it did something."""
    for call in [statement for statement in statements if isinstance(statement, s.Apply)]:
        if solver.head(call.type).name == "->":
            yield Notice("this call still needs an argument, and its result is dropped", call.span)
        elif isinstance(call.function, s.Name) and call.function.name == "=" and not call.function.binder:
            yield Notice("this compares, and its result is dropped", call.span, "to write, use `<-` or `:=`")


def _negated_power(call: s.Apply) -> Iterator[Notice]:
    """Only where OCaml would take the text too: its `-` is for ints and for literals."""
    match call:
        case s.Apply(s.Name("~-" | "~-." as minus), (s.Apply(s.Name("**"), (base, _)) as power,)):
            literal = isinstance(base, s.Literal) and isinstance(base.value, float)
            if (
                base.span.start == power.span.start
                and (minus == "~-." or literal)
                and call.span.source.text[call.span.start] != "~"
            ):
                message = "this is the negative of a power, but in OCaml it is the power of a negative"
                yield Notice(message, call.span, "write `-. (x ** y)` or `(-. x) ** y`")


def _coverage(cases: Sequence[s.Case], span: Span, solver: Solver, whole: bool = True) -> Iterator[Notice]:
    """With `whole`, the cases should take every value."""
    decision = decide(cases, lambda type_: solver.variants[solver.head(type_).name], span)
    if whole and (path := _path_to_failure(decision, solver)) is not None:
        example = _example(ROOT, cases[0].pattern.type, path, solver)
        yield Notice(f"no case matches a value such as `{show_term(example)}`", span)
    reached = {leaf.case for leaf in leaves(decision)}
    for case in cases:
        if case not in reached:
            yield Notice("this case is never reached: those before it take all its values", case.pattern.span)


def _path_to_failure(decision: Decision, solver: Solver) -> _Path | None:
    if decision is None:
        return {}
    if isinstance(decision, Leaf):
        return _path_to_failure(decision.otherwise, solver) if decision.case.guard else None
    for test in sorted(decision.branches, key=lambda test: test is not None):  # The simplest example comes first.
        if (path := _path_to_failure(decision.branches[test], solver)) is not None:
            return path | {decision.place: _untested(decision, solver) if test is None else test}
    return None


def _untested(switch: Switch, solver: Solver) -> Test:
    """A test that no branch of the switch makes."""
    kinds: dict[str, Callable[[int], Test]] = {"bool": bool, "float": float, "string": lambda n: "*" * n}
    if solver.head(switch.type) == CHAR:
        ranges = [test for test in switch.branches if isinstance(test, range)]
        return next(range(n, n + 1) for n in count(ord("*")) if not any(n in taken for taken in ranges))
    candidates = map(kinds.get(solver.head(switch.type).name, int), count())
    return next(test for test in candidates if test not in switch.branches)


def _example(place: Place, type_: Type, path: _Path, solver: Solver) -> s.Term:
    """A pattern for the values at `place` that take `path`."""
    type_, test = solver.head(type_), path.get(place)

    def parts(types: Sequence[Type]) -> tuple[s.Term, ...]:
        return tuple([_example(Place(place, test, index), part, path, solver) for index, part in enumerate(types)])

    match test:
        case None:
            return s.Tuple(parts(type_.arguments)) if type_.name == "*" else s.Wildcard()
        case int(length) if type_.name == "array":
            return s.Array(parts(type_.arguments * length))
        case range():
            return s.Char(test.start, test.start)
        case int(tag) if variant := solver.variants.get(type_.name):
            if tag == len(variant.constructors):
                return s.Wildcard()  # An exception that is yet to be declared.
            if variant.is_record:
                places = field_places(variant.constructors[0], place)
                items = [
                    _example(p, t, path, solver) for p, t in zip(places.values(), variant.fields(type_, 0), strict=True)
                ]
                return s.Record(tuple(places), tuple(items))
            fields = variant.fields(type_, tag)
            return s.Construct(variant.constructors[tag].name, parts([tuple_of(fields)])[0] if fields else None)
    return s.Literal(test)
