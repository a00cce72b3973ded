"""Pattern matching as a tree of single tests. `anf` turns the tree into code, and the warnings read it."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

from attrs import field, frozen

from nablam.lang.core import Scalar, Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.parse import syntax as s
from nablam.lang.types import CONS, NIL, Constructor, Type, Variant

LARGEST_TREE = 100_000

# What a part must be or have: the tag of a variant, the length of an array, a range of characters, or else its value.
Test = Scalar | range


@frozen(cache_hash=True)
class Place:
    """A part of the matched value: a tuple's component, an array's item, or the argument of a constructor.

    A record is a constructor of the tuple of its fields, and a mutable field an array of one item.
    """

    parent: "Place | None" = field(default=None, eq=lambda parent: (parent,))  # A tuple tries `is` before `==`.
    passed: Test = None  # The test that the parent has passed, unless that is a tuple.
    index: int = 0


ROOT = Place()


@frozen
class Leaf:
    """A case matches. If it has a guard and that fails, go on with `otherwise`."""

    case: s.Case
    bindings: tuple[tuple[Var, Place], ...]
    otherwise: "Decision"


@frozen
class Switch:
    """A last test `None` takes all the values that the others leave."""

    place: Place
    type: Type
    branches: dict[Test, "Decision"]


Decision = Leaf | Switch | None  # `None` where no case matches.


@frozen(eq=False)
class _Row:
    """What a case still has to test, and what it binds."""

    case: s.Case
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
            return None
        case = rows[0].case
        if not rows[0].tests:
            return Leaf(case, rows[0].bindings, build([r for r in rows if r.case is not case]) if case.guard else None)
        place, pattern = next(iter(rows[0].tests.items()))
        asked = {row: _parts(row.tests[place], place, variant_of) for row in rows if place in row.tests}
        tests = [test for test, _ in asked.values()]
        groups: dict[Test, list[_Row]] = {test: [] for test in (_cut(tests) if isinstance(pattern, s.Char) else tests)}
        if not covers(pattern, len(groups)):
            groups[None] = []
        for row in rows:
            if place in row.tests:
                test, parts = asked[row]
                rest = _Row(
                    row.case, {other: each for other, each in row.tests.items() if other != place}, row.bindings
                )
                if isinstance(test, range) and len(test) > 1:
                    for piece in [piece for piece in groups if isinstance(piece, range) and piece.start in test]:
                        groups[piece].append(rest)
                else:
                    groups[test] += _add(rest, parts)
            else:
                for group in groups.values():
                    group.append(row)
        return Switch(place, pattern.type, {test: build(group) for test, group in groups.items()})

    def covers(pattern: s.Term, count: int) -> bool:
        """Whether so many different tests like that of `pattern` take every value."""
        if isinstance(pattern, s.Construct | s.List | s.Record):
            variant = variant_of(pattern.type)
            return count == len(variant.constructors) and not variant.is_extensible
        return count == 2 and isinstance(pattern, s.Literal) and isinstance(pattern.value, bool)

    return build([row for case in cases for row in _add(_Row(case, {}, ()), [(ROOT, case.pattern)])])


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


def _cut(tests: Sequence[Test]) -> list[Test]:
    """Ranges that may overlap, as pieces that do not."""
    changes: Counter[int] = Counter()
    for test in tests:
        assert isinstance(test, range)
        changes.update({test.start: 1, test.stop: -1})
    ends = sorted(changes)
    depths = accumulate(changes[end] for end in ends)
    return [range(*piece) for piece, depth in zip(pairwise(ends), depths, strict=False) if depth]


def _parts(
    pattern: s.Term, place: Place, variant_of: Callable[[Type], Variant]
) -> tuple[Test, list[tuple[Place, s.Term]]]:
    """The test that a pattern makes, and what is left to match once that has passed."""
    match pattern:
        case s.Construct(_, argument, tag):
            return tag, [(Place(place, tag), argument)] if argument else []
        case s.Record(labels, items):
            places = field_places(variant_of(pattern.type).constructors[0], place)
            return 0, [(places[label], item) for label, item in zip(labels, items, strict=True)]
        case s.Char(first, last):
            return range(first, last + 1), []
        case s.List(()):
            return NIL, []
        case s.List(items):
            return CONS, [(Place(place, CONS), s.Tuple((items[0], s.List(items[1:], type=pattern.type))))]
        case s.Array(items):
            return len(items), [(Place(place, len(items), index), item) for index, item in enumerate(items)]
    assert isinstance(pattern, s.Literal)
    return pattern.value, []


def field_places(record: Constructor, place: Place) -> dict[str, Place]:
    whole = Place(place, 0)
    places = {
        label: Place(whole, None, i) if len(record.labels) > 1 else whole for i, label in enumerate(record.labels)
    }
    return {label: Place(each, 1) if label in record.mutable else each for label, each in places.items()}


def leaves(decision: Decision) -> Iterator[Leaf]:
    pending = [decision]
    while pending:
        match pending.pop():
            case Leaf() as leaf:
                yield leaf
                pending.append(leaf.otherwise)
            case Switch(_, _, branches):
                pending += reversed(branches.values())
