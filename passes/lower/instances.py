"""The definitions that `derive` needs for a tuple, a record or a variant, which differ only in their constructors.

Each goes one level into its type, and is checked and specialised like those in `derive.nab`.
"""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import frozen

from nablam.lang.types import Variant


@frozen
class Case:
    """A constructor and its number of fields. A tuple or a record is one constructor without a name."""

    name: str
    count: int
    labels: tuple[str, ...] = ()

    def fields(self, stem: str) -> list[str]:
        return [f"{stem}_{label}" for label in self.labels] or [f"{stem}{index + 1}" for index in range(self.count)]

    def of(self, fields: Sequence[str]) -> str:
        if self.labels:
            return f"{{{'; '.join(f'{n} = ({field})' for n, field in zip(self.labels, fields, strict=True))}}}"
        if self.name == "::":
            return f"({fields[0]}) :: ({fields[1]})"
        return f"{self.name} ({', '.join(fields)})" if fields else self.name

    def pattern(self, stem: str) -> str:
        return self.of(self.fields(stem))

    def pairs(self) -> list[str]:
        return [f"{a} {b}" for a, b in zip(self.fields("a"), self.fields("b"), strict=True)]


def cases_of(variant: Variant) -> list[Case]:
    if variant.is_record:
        return [Case("", len(each.fields), each.labels) for each in variant.constructors]
    return [Case(constructor.name, len(constructor.fields)) for constructor in variant.constructors]


def definition(operation: str, cases: Sequence[Case]) -> str:
    return f"let instance {_TEXT[operation](cases)}"


def _write(cases: Sequence[Case], as_argument: bool = False) -> str:
    def pieces(case: Case) -> str:
        if not case.count:
            return f'"{case.name}" :: rest'
        opener, rest = ("(", '(")" :: rest)') if as_argument and case.name else ("", "rest")
        if case.count == 1 and case.name:
            return f'"{opener}{case.name} " :: write_argument x1 {rest}'
        if case.labels:
            first, *others, last = f"{{{case.labels[0]} = ", *[f"; {label} = " for label in case.labels[1:]], "}"
        else:
            first, *others, last = f"{opener}{f'{case.name} ('.lstrip()}", *[", "] * (case.count - 1), ")"
        inner = " (".join(f'"{text}" :: write {x}' for text, x in zip([first, *others], case.fields("x"), strict=True))
        return f'{inner} ("{last}" :: {rest}{")" * case.count}'

    return "x rest = match x with " + " | ".join(f"{c.pattern('x')} -> {pieces(c)}" for c in cases)


def _describe(cases: Sequence[Case]) -> str:
    def text(case: Case) -> str:
        fields = ' ^ ", " ^ '.join(f"brief {x}" for x in case.fields("x"))
        return f'"{case.name}(" ^ {fields} ^ ")"' if fields else f'"{case.name}"'

    return "x = match x with " + " | ".join(f"{c.pattern('x')} -> {text(c)}" for c in cases)


def _both(cases: Sequence[Case], alike: Callable[[Case], str], otherwise: str) -> str:
    """A match on `a` and `b`, with what to do if they have one constructor, and if not."""
    arms = [f"{case.pattern('a')}, {case.pattern('b')} -> {alike(case)}" for case in cases]
    return f"match a, b with {' | '.join(arms + [f'_ -> {otherwise}'] * (len(cases) > 1))}"


def _all(operator: str, cases: Sequence[Case]) -> str:
    def alike(case: Case) -> str:
        return " && ".join(f"( {operator} ) {pair}" for pair in case.pairs()) or "true"

    return f"(a : 'a) (b : 'a) = {_both(cases, alike, 'false')}"


def _order(operation: str, cases: Sequence[Case]) -> str:
    def fields_in_turn(case: Case) -> str:
        steps = [f"{operation} {pair}" for pair in case.pairs()]
        return "".join(f"let sign = {step} in if sign <> 0 then sign else " for step in steps[:-1]) + steps[-1]

    arms = [f"{c.pattern('a')}, {c.pattern('b')} -> {fields_in_turn(c)}" for c in cases if c.count]
    if len(cases) == 1:
        return f"(a : 'a) (b : 'a) : int = match a, b with {arms[0] if arms else f'{cases[0].name}, _ -> 0'}"
    ranked = sorted(cases, key=lambda case: case.count > 0)
    ranks = " | ".join(f"{case.of(['_'] * case.count)} -> {rank}" for rank, case in enumerate(ranked))
    by_fields = f"if sign <> 0 then sign else match a, b with {' | '.join(arms)} | _ -> 0" if arms else "sign"
    by_rank = f"let rank (x : 'a) : int = match x with {ranks} in let sign = compare (rank a) (rank b) in"
    return f"(a : 'a) (b : 'a) : int = {by_rank} {by_fields}"


def _hash(cases: Sequence[Case]) -> str:
    """A constant counts as its number among the constants, and any other as its size and its number among those."""
    arms = []
    for group in ([case for case in cases if not case.count], [case for case in cases if case.count]):
        for rank, case in enumerate(group):
            start = f"hash_header total {case.count} {rank}" if case.count else f"hash total ({rank} : int)"
            arms.append(f"{case.pattern('x')} -> {_through([start, *[f'hash total {x}' for x in case.fields('x')]])}")
    return f"(total : int) (x : 'a) = match x with {' | '.join(arms)}"


def _through(steps: Sequence[str]) -> str:
    return "".join(f"let total = {step} in " for step in steps[:-1]) + (steps[-1] if steps else "total")


def _map(cases: Sequence[Case]) -> str:
    arms = [f"{c.pattern('x')} -> {c.of([f'map_floats f {x}' for x in c.fields('x')])}" for c in cases]
    return f"(f : float -> float) (x : 'a) : 'a = match x with {' | '.join(arms)}"


def _map2(cases: Sequence[Case]) -> str:
    body = _both(cases, lambda case: case.of([f"map2_floats f {pair}" for pair in case.pairs()]), "shapes_differ ()")
    return f"(f : float -> float -> float) (a : 'a) (b : 'a) : 'a = {body}"


def _fold(cases: Sequence[Case]) -> str:
    arms = [f"{c.pattern('x')} -> {_through([f'fold_floats f total {x}' for x in c.fields('x')])}" for c in cases]
    return f"(f : 'b -> float -> 'b) (total : 'b) (x : 'a) = match x with {' | '.join(arms)}"


def _count(cases: Sequence[Case]) -> str:
    arms = [f"{c.pattern('x')} -> {' + '.join([f'count_floats {x}' for x in c.fields('x')]) or 0}" for c in cases]
    return f"x : int = match x with {' | '.join(arms)}"


_TEXT: dict[str, Callable[[Sequence[Case]], str]] = {
    "write": _write,
    "write_argument": partial(_write, as_argument=True),
    "Printexc.to_string": _describe,
    "=": partial(_all, "="),
    "==": partial(_all, "=="),
    "order": partial(_order, "order"),
    "compare": partial(_order, "compare"),
    "hash": _hash,
    "map_floats": _map,
    "map2_floats": _map2,
    "fold_floats": _fold,
    "count_floats": _count,
}
