"""Deriving: ordinary code for the primitives whose meaning depends on a type.

Needs no type variable. Leaves no `show`, `print`, `flatten`, `unflatten`, `map_floats` or `map2_floats`, comparisons
only of scalars, and `stop_gradient` only of a float. So later passes may rename and re-represent any type.

    print (n, x)    becomes    print_endline (String.concat "" ("(" :: write_int n (", " :: write_float x [")"])))

Each instance goes one level into its type and uses the same operation on the parts. Those for built-in types are
in `derive.nab`; this file writes the text of those for tuples and variants.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from attrs import frozen

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.scope import Scheme
from nablam.lang.library import Library
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import COMPARISONS, PRIMITIVES
from nablam.lang.types import BUILTIN_ARITIES, FLOAT, SCALARS, STRING, UNIT, Type, match_type, stem_of, uncurry
from nablam.passes.lower.mono import Specialiser, Use

# For each operation, which parameter has the type that decides its instance.
_SUBJECT = {
    **dict.fromkeys(["show", "print", "write", "write_argument", "compare", *COMPARISONS], 0),
    **dict.fromkeys(["flatten", "unflatten", "stop_gradient"], 0),
    **{"map_floats": 1, "map2_floats": 1, "fold_floats": 2},
}
_FOR_ANY_TYPE = {
    **{"show": "show_pieces", "print": "print_shown", "flatten": "flatten_data", "unflatten": "unflatten_data"},
    **{"stop_gradient": "stop_floats", **{name: PRIMITIVES[name].noun for name in COMPARISONS}},
}
_SHOW_SCALAR = {"int": "string_of_int", "float": "string_of_float", "string": "String.quoted"}
# These cannot fail and take no function, so all uses share one instance.
_SHARED = frozenset({"show", "print", "write", "write_argument", "compare", *COMPARISONS})

MOST_INSTANCES = 5_000  # For one place in the source.


def derive(tree: s.Tree) -> s.Tree:
    deriver = Deriver(Library(tree.variants))

    def rewrite(node: Any) -> Any:
        if isinstance(node, s.Name) and not node.binder and node.name in _SUBJECT:
            return deriver.operation(node.name, node.type, node.span)
        return s.map_children(node, rewrite)

    library, main = [rewrite(let) for let in tree.library], rewrite(tree.main)
    derived = deriver.library_copies()
    return s.Tree(tree.variants, (*derived, *library), main)


def is_derived(tree: s.Tree) -> bool:
    uses = [name for name in s.names(*tree.library, tree.main) if not name.binder and name.name in _SUBJECT]
    return all(_as_primitive(use.name, _subject(use.name, use.type)) == use.name for use in uses)


class Deriver(Specialiser):
    """A specialiser that also resolves the operations."""

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self.module = library.module(Path(__file__).with_name("derive.nab"))
        self.instances: dict[tuple[str, Type, Use | None], Var] = {}
        self.counts: Counter[Span] = Counter()
        self.generated: dict[tuple[str, str, int], Scheme] = {}

    def name(self, node: s.Name, type_: Type, span: Span) -> s.Name:
        scheme = self.module.schemes.get(node.name)
        if node.name in _SUBJECT and node.binder is (scheme and scheme.variable):
            return self.operation(node.name, type_, span)
        return super().name(node, type_, span)

    def operation(self, name: str, type_: Type, span: Span) -> s.Name:
        """The operation `name` at the function type `type_`."""
        subject, use = _subject(name, type_), self.use or Use(span)
        if primitive := _as_primitive(name, subject):
            return s.Name(primitive, span=span, type=type_)
        if name == "write_argument" and subject.name in ("*", "list", "array", "string", "bool", "unit"):
            name = "write"
        key = (name, type_, None if name in _SHARED else use)
        if not (variable := self.instances.get(key)):
            self.counts[span] += 1
            if self.counts[span] > MOST_INSTANCES:
                message = f"this needs more than {MOST_INSTANCES:,} functions, one for each type inside its data"
                raise Error("type", message, span, "each copy of a polymorphic or higher-order function has its own")
            scheme, instance = self.definition(name, subject), dict[str, Type]()
            match_type(self.library.solver.resolve(scheme.variable.type), type_, instance)
            stem = f"{name if name.isidentifier() else PRIMITIVES[name].noun}_{stem_of(subject)}"
            arguments = [instance[variable] for variable in scheme.quantified]
            variable = self.instances[key] = self.request_as(stem, scheme.variable, arguments, use)
        return s.Name(variable.name, variable, span=span, type=type_)

    def definition(self, name: str, subject: Type) -> Scheme:
        """The definition for the outermost layer of `subject`, which is polymorphic in what that holds."""
        candidates = [f"{name}_{subject.name}"] if subject.name in BUILTIN_ARITIES else []
        candidates += [_FOR_ANY_TYPE[name]] if name in _FOR_ANY_TYPE else [f"{name}_scalar"] * (subject in SCALARS)
        for candidate in candidates:
            if self.module.defines(candidate) and (scheme := self.module.find(candidate)):
                return scheme
        key = (name, subject.name, len(subject.arguments))
        if key not in self.generated:
            self.generated[key] = self.module.define(f"let instance {_TEXT[name](self.cases(subject))}")
        return self.generated[key]

    def cases(self, subject: Type) -> list["_Case"]:
        """The constructors of a tuple or a variant, which this brings into scope."""
        if subject.name == "*":
            return [_Case("", len(subject.arguments))]
        constructors = self.library.solver.variants[subject.name].constructors
        self.module.scope.constructors |= {c.name: (subject.name, tag) for tag, c in enumerate(constructors)}
        return [_Case(constructor.name, len(constructor.fields)) for constructor in constructors]


def _subject(name: str, type_: Type) -> Type:
    return uncurry(type_)[0][_SUBJECT[name]]


def _as_primitive(name: str, subject: Type) -> str | None:
    if (name in COMPARISONS and subject in SCALARS - {UNIT}) or (name == "stop_gradient" and subject == FLOAT):
        return name
    if name == "print" and subject == STRING:
        return "print_endline"
    return _SHOW_SCALAR.get(subject.name) if name == "show" else None


@frozen
class _Case:
    """A constructor and its number of fields. A tuple is one constructor without a name."""

    name: str
    count: int

    def fields(self, stem: str) -> list[str]:
        return [f"{stem}{index + 1}" for index in range(self.count)]

    def of(self, fields: Sequence[str]) -> str:
        if self.name == "::":
            return f"({fields[0]}) :: ({fields[1]})"
        return f"{self.name} ({', '.join(fields)})" if fields else self.name

    def pattern(self, stem: str) -> str:
        return self.of(self.fields(stem))


def _write(cases: Sequence[_Case], as_argument: bool = False) -> str:
    def pieces(case: _Case) -> str:
        if not case.count:
            return f'"{case.name}" :: rest'
        opener, rest = ("(", '(")" :: rest)') if as_argument else ("", "rest")
        if case.count == 1:
            return f'"{opener}{case.name} " :: write_argument x1 {rest}'
        inner = ' (", " :: '.join(f"write {field}" for field in case.fields("x"))
        return f'"{opener}{f"{case.name} (".lstrip()}" :: {inner} (")" :: {rest}{")" * case.count}'

    return "x rest = match x with " + " | ".join(f"{c.pattern('x')} -> {pieces(c)}" for c in cases)


def _compare(cases: Sequence[_Case]) -> str:
    def fields_in_turn(case: _Case) -> str:
        steps = [f"compare a{index + 1} b{index + 1}" for index in range(case.count)]
        return "".join(f"let order = {step} in if order <> 0 then order else " for step in steps[:-1]) + steps[-1]

    arms = [f"{c.pattern('a')}, {c.pattern('b')} -> {fields_in_turn(c)}" for c in cases if c.count]
    ranked = sorted(cases, key=lambda case: case.count > 0)
    ranks = " | ".join(f"{case.of(['_'] * case.count)} -> {rank}" for rank, case in enumerate(ranked))
    # With one constructor nothing uses `rank`, and so no copy of it is made.
    arms += ["_ -> compare (rank a) (rank b)"] if len(cases) > 1 or not arms else []
    rank = f"let rank (x : 'a) : int = match x with {ranks} in"
    return f"(a : 'a) (b : 'a) : int = {rank} match a, b with {' | '.join(arms)}"


def _map(cases: Sequence[_Case]) -> str:
    arms = [f"{c.pattern('x')} -> {c.of([f'map_floats f {x}' for x in c.fields('x')])}" for c in cases]
    return f"(f : float -> float) (x : 'a) : 'a = match x with {' | '.join(arms)}"


def _map2(cases: Sequence[_Case]) -> str:
    def arm(case: _Case) -> str:
        parts = [f"map2_floats f a{index + 1} b{index + 1}" for index in range(case.count)]
        return f"{case.pattern('a')}, {case.pattern('b')} -> {case.of(parts)}"

    arms = " | ".join([*map(arm, cases), *["_ -> shapes_differ ()"] * (len(cases) > 1)])
    return f"(f : float -> float -> float) (a : 'a) (b : 'a) : 'a = match a, b with {arms}"


def _fold(cases: Sequence[_Case]) -> str:
    def arm(case: _Case) -> str:
        steps = [f"fold_floats f total {field}" for field in case.fields("x")] or ["total"]
        return f"{case.pattern('x')} -> {''.join(f'let total = {step} in ' for step in steps[:-1])}{steps[-1]}"

    return f"(f : 'b -> float -> 'b) (total : 'b) (x : 'a) = match x with {' | '.join(map(arm, cases))}"


_TEXT: dict[str, Callable[[Sequence[_Case]], str]] = {
    "write": _write,
    "write_argument": lambda cases: _write(cases, as_argument=True),
    "compare": _compare,
    "map_floats": _map,
    "map2_floats": _map2,
    "fold_floats": _fold,
}
