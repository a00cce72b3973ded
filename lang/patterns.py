"""Pattern matching as a tree of single tests. `anf` turns the tree into code, and the warnings read it."""

from collections.abc import Callable, Iterator, Sequence

from attrs import field, frozen

from nablam.lang import syntax as s
from nablam.lang.core import Scalar, Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.types import CONS, NIL, Type, Variant

LARGEST_TREE = 100_000


@frozen
class Tag:
    tag: int


@frozen
class Length:
    length: int


@frozen
class Equals:
    value: Scalar


Test = Tag | Length | Equals


@frozen(cache_hash=True)
class Place:
    """A part of the matched value: a tuple's component, an array's item, or the argument of a constructor."""

    parent: "Place | None" = field(default=None, eq=lambda parent: (parent,))  # A tuple tries `is` before `==`.
    known: Tag | Length | None = None  # What a test has shown about the parent, unless that is a tuple.
    index: int = 0


ROOT = Place()


@frozen
class Leaf:
    """A case matches. If it has a guard and that fails, go on with `otherwise`."""

    case: int
    bindings: tuple[tuple[Var, Place], ...]
    otherwise: "Decision | None"


@frozen
class Switch:
    """`default` is absent if the branches cover every value."""

    place: Place
    type: Type
    branches: dict[Test, "Decision"]
    default: "Decision | None"


@frozen
class Failure:
    pass


Decision = Leaf | Switch | Failure


@frozen
class _Row:
    """What a case still has to test, and what it binds."""

    case: int
    tests: dict[Place, s.Term]
    bindings: tuple[tuple[Var, Place], ...]


def decide(cases: Sequence[s.Case], variant_of: Callable[[Type], Variant], span: Span) -> Decision:
    """Test the first place that the first case asks about, and go on with the cases that each answer leaves."""
    budget = LARGEST_TREE

    def build(rows: list[_Row]) -> Decision:
        nonlocal budget
        if (budget := budget - 1) < 0:
            raise Error("type", f"this match needs more than {LARGEST_TREE:,} tests", span, "split it into several")
        if not rows:
            return Failure()
        first = rows[0]
        if not first.tests:
            others = [row for row in rows if row.case != first.case]
            return Leaf(first.case, first.bindings, build(others) if cases[first.case].guard else None)
        place, pattern = next(iter(first.tests.items()))
        groups: dict[Test, list[_Row]] = {_parts(r.tests[place], place)[0]: [] for r in rows if place in r.tests}
        for row in rows:
            if place in row.tests:
                test, parts = _parts(row.tests[place], place)
                rest = {other: asked for other, asked in row.tests.items() if other != place}
                groups[test] += _add(_Row(row.case, rest, row.bindings), parts)
            else:
                for group in groups.values():
                    group.append(row)
        match next(iter(groups)):
            case Tag():
                covered = len(groups) == len(variant_of(pattern.type).constructors)
            case Equals(bool()):
                covered = len(groups) == 2
            case _:
                covered = False
        default = None if covered else build([row for row in rows if place not in row.tests])
        return Switch(place, pattern.type, {test: build(group) for test, group in groups.items()}, default)

    return build([row for n, case in enumerate(cases) for row in _add(_Row(n, {}, ()), [(ROOT, case.pattern)])])


def _add(row: _Row, parts: list[tuple[Place, s.Term]]) -> list[_Row]:
    """`row` with more patterns to match. Only those that need a test remain, and `p | q` makes two rows."""
    tests, bindings = dict(row.tests), row.bindings
    pending = parts[::-1]
    while pending:
        place, pattern = pending.pop()
        match pattern:
            case s.Wildcard() | s.Literal(None):
                pass
            case s.Name(_, Var() as variable):
                bindings += ((variable, place),)
            case s.Alias(inner, name):
                pending += [(place, name), (place, inner)]
            case s.Tuple(items):
                pending += [(Place(place, None, index), item) for index, item in enumerate(items)][::-1]
            case s.Either(left, right):
                so_far = _Row(row.case, tests, bindings)
                rows = _add(so_far, [(place, left), *pending[::-1]]) + _add(so_far, [(place, right), *pending[::-1]])
                if len(rows) > LARGEST_TREE:
                    raise Error("type", f"this pattern has more than {LARGEST_TREE:,} alternatives", pattern.span)
                return rows
            case _:
                tests[place] = pattern
    return [_Row(row.case, tests, bindings)]


def _parts(pattern: s.Term, place: Place) -> tuple[Test, list[tuple[Place, s.Term]]]:
    """The test that a pattern makes, and what is left to match once that has passed."""
    match pattern:
        case s.Construct(_, argument, tag):
            return Tag(tag), [(Place(place, Tag(tag)), argument)] if argument else []
        case s.List(()):
            return Tag(NIL), []
        case s.List(items):
            return Tag(CONS), [(Place(place, Tag(CONS)), s.Tuple((items[0], s.List(items[1:], type=pattern.type))))]
        case s.Array(items):
            return Length(len(items)), [(Place(place, Length(len(items)), i), item) for i, item in enumerate(items)]
    assert isinstance(pattern, s.Literal)
    return Equals(pattern.value), []


def leaves(decision: Decision | None) -> Iterator[Leaf]:
    pending = [decision]
    while pending:
        match pending.pop():
            case Leaf() as leaf:
                yield leaf
                pending.append(leaf.otherwise)
            case Switch(_, _, branches, default):
                pending += [default, *reversed(branches.values())]
