"""Deriving: ordinary code for the primitives whose meaning depends on a type.

Needs no type variable. Leaves no `show`, `print`, `compare`, `flatten`, `map_floats` or the like, comparisons only of
scalars, `==` only of what can change, and `stop_gradient` only of a float. So later passes may rename and
re-represent any type.

    print (n, x)    becomes    print_endline (String.concat "" ("(" :: write_int n (", " :: write_float x [")"])))

Each instance goes one level into its type and uses the same operation on the parts. Those for built-in types are
in `derive.nab`, and `instances.py` writes those for tuples, records and variants.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.scope import Scheme
from nablam.lang.infer.shapes import is_constant, tests_a_constant
from nablam.lang.library import Library
from nablam.lang.models import has_models
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import COMPARISONS, PRIMITIVES
from nablam.lang.types import (
    BOOL,
    BUILTIN_ARITIES,
    CHAR,
    FLOAT,
    INT,
    SCALARS,
    STRING,
    UNIT,
    Type,
    Variants,
    array_of,
    holding,
    match_type,
    stem_of,
    uncurry,
)
from nablam.passes.lower import instances
from nablam.passes.lower.captures import make_captures_explicit
from nablam.passes.lower.ground import Substitution
from nablam.passes.lower.mono import Specialiser, Use

# These cannot fail and take no function, so all uses share one instance.
_SHARED = frozenset(
    {"show", "print", "write", "write_argument", "hash", "Hashtbl.hash", "count_floats"}
    | {"Printexc.to_string", "brief", "order", "compare", "min", "max", "==", "!=", *COMPARISONS}
)
# For each operation, which parameter has the type that decides its instance.
_SUBJECT = dict.fromkeys([*_SHARED, "flatten", "unflatten", "stop_gradient"], 0)
_SUBJECT |= {"hash": 1, "map_floats": 1, "map2_floats": 1, "fold_floats": 2}
_FOR_ANY_TYPE = {
    **{"show": "show_pieces", "print": "print_shown", "flatten": "flatten_data", "unflatten": "unflatten_data"},
    "brief": "brief_other",
    **{"stop_gradient": "stop_floats", "min": "smaller", "max": "larger", "Hashtbl.hash": "hash_data"},
    **{name: PRIMITIVES[name].noun for name in ("!=", *COMPARISONS) if name != "="},
}
_SHOW_SCALAR = {"int": "string_of_int", "float": "string_of_float", "string": "String.quoted"}
_OPAQUE = ("->", "ref", "_tape")  # The pass `models` says what floats these have.
_SCALARS = SCALARS | {CHAR}
_TRUTHS = s.Literal(True, type=BOOL), s.Literal(False, type=BOOL)

MOST_INSTANCES = 5_000  # For one place in the source.


def derive(tree: s.Tree, open_ended: bool = False) -> s.Tree:
    """With `open_ended`, a later program may take this one's closures as models."""
    tree = make_captures_explicit(tree) if open_ended or has_models(tree) else tree
    deriver = Deriver(Library(tree.variants))

    def rewrite(node: Any) -> Any:
        if isinstance(node, s.Name) and not node.binder and node.name in _SUBJECT:
            return deriver.operation(node.name, node.type, node.span)
        return s.map_children(_as_match(node), rewrite)

    library, main = [rewrite(let) for let in tree.library], rewrite(tree.main)
    derived = deriver.library_copies()
    return s.Tree(tree.variants, (*derived, *library), main)


def is_derived(tree: s.Tree) -> bool:
    uses = [name for name in s.names(*tree.library, tree.main) if not name.binder and name.name in _SUBJECT]
    return all(_as_primitive(use.name, _subject(use.name, use.type), tree.variants) == use.name for use in uses)


class Deriver(Specialiser):
    """A specialiser that also resolves the operations."""

    def __init__(self, library: Library) -> None:
        super().__init__(library)
        self.module = library.module(Path(__file__).with_name("derive.nab"))
        self.variants, self.constructors = library.solver.variants, dict(self.module.scope.constructors)
        self.instances: dict[tuple[str, Type, Use | None], Var] = {}
        self.counts: Counter[Span] = Counter()
        self.generated: dict[tuple[str, str, int], Scheme] = {}

    def fresh(self, variables: Sequence[Var], types: Substitution, span: Span) -> dict[Var, Var]:
        """The field `a2` of an instance is called after its type, now that this is known."""
        made = super().fresh(variables, types, span)
        numbered = {old: new for old, new in made.items() if re.fullmatch(r"[abx][0-9]+", old.name)}
        return made | {old: Var(_field_name(old.name[0], new.type), new.type) for old, new in numbered.items()}

    def term(self, node: Any) -> Any:
        return super().term(_as_match(node))

    def name(self, node: s.Name, type_: Type, span: Span) -> s.Name:
        scheme = self.module.schemes.get(node.name)
        if node.name in _SUBJECT and node.binder in (None, scheme and scheme.variable):
            return self.operation(node.name, type_, span)
        return super().name(node, type_, span)

    @cached_property
    def holds_opaque(self) -> Callable[[Type], bool]:
        return holding(self.variants, *_OPAQUE)

    def operation(self, name: str, type_: Type, span: Span) -> s.Name:
        """The operation `name` at the function type `type_`."""
        subject, use = _subject(name, type_), self.use or Use(span)
        if primitive := _as_primitive(name, subject, self.variants):
            return s.Name(primitive, span=span, type=type_)
        if name == "write_argument" and subject.name in ("*", "list", "array", "string", "char", "bool", "unit"):
            name = "write"
        shared = name in _SHARED and not (name == "count_floats" and self.holds_opaque(subject))  # That may fail.
        key = (name, type_, None if shared else use)
        if not (variable := self.instances.get(key)):
            self.counts[span] += 1
            if self.counts[span] > MOST_INSTANCES:
                message = f"this needs more than {MOST_INSTANCES:,} functions, one for each type inside its data"
                raise Error("type", message, span, "each copy of a polymorphic or higher-order function has its own")
            scheme, instance = self.definition(name, subject, span), dict[str, Type]()
            match_type(self.library.solver.resolve(scheme.variable.type), type_, instance)
            stem = f"{_noun(name)}_{stem_of(subject)}"
            arguments = [instance[variable] for variable in scheme.quantified]
            variable = self.instances[key] = self.request_as(stem, scheme.variable, arguments, use)
        return s.Name(variable.name, variable, span=span, type=type_)

    def definition(self, name: str, subject: Type, span: Span) -> Scheme:
        """The definition for the outermost layer of `subject`, which is polymorphic in what that holds."""
        noun, variant = _noun(name), self.variants.get(subject.name)
        candidates = [f"{noun}_float_array"] if subject == array_of(FLOAT) else []
        candidates += [f"{noun}_{subject.name}"] if subject.name in BUILTIN_ARITIES else []
        candidates += [_FOR_ANY_TYPE[name]] if name in _FOR_ANY_TYPE else [f"{noun}_scalar"] * (subject in _SCALARS)
        candidates += [f"{noun}_opaque"] * (subject.name in _OPAQUE)
        for candidate in candidates:
            if self.module.defines(candidate) and (scheme := self.module.find(candidate)):
                return scheme
        if not variant and subject.name != "*":
            what = "a function" if subject.name == "->" else "a ref"
            raise Error("type", f"this looks into {what}, which is not data", span, "leave it out, as with a pattern")
        key = (name, subject.name, len(subject.arguments))
        if key not in self.generated:
            scope = self.module.scope
            for tag, constructor in enumerate(variant.constructors if variant else ()):
                scope.constructors[constructor.name] = subject.name, tag
                scope.labels |= dict.fromkeys(constructor.labels, (subject.name,))
            cases = instances.cases_of(variant) if variant else [instances.Case("", len(subject.arguments))]
            self.generated[key] = self.module.define(instances.definition(name, cases))
            scope.labels.clear()  # Each definition copies the scope, which must not grow with the program.
            scope.constructors = dict(self.constructors)
        return self.generated[key]


def _field_name(side: str, type_: Type) -> str:
    if type_.name in ("list", "array"):
        return f"{side}_rows" if type_.arguments[0].name == "array" else f"{side}_{stem_of(type_.arguments[0])}s"
    noun = stem_of(type_).rpartition("_")[2] if type_.arguments else type_.name.lower()
    return side if type_ == FLOAT else f"{side}_{noun}"


def _noun(name: str) -> str:
    return name if name.isidentifier() else PRIMITIVES[name].noun


def _subject(name: str, type_: Type) -> Type:
    return uncurry(type_)[0][_SUBJECT[name]]


def _as_primitive(name: str, subject: Type, variants: Variants) -> str | None:
    if name in COMPARISONS:
        return name if subject in _SCALARS - {UNIT} else None
    match name:
        case "min" | "max" if subject in (INT, FLOAT):
            return name
        case "flatten" | "unflatten" if subject.name in _OPAQUE:
            return name
        case "stop_gradient" if subject == FLOAT:
            return name
        case "==" | "!=" if subject in _SCALARS - {UNIT, FLOAT}:
            return "=" if name == "==" else "<>"
        case "==" if subject.name in ("ref", "array"):
            return name
        case "==" if subject.name in variants and variants[subject.name].constructors[0].mutable:
            return name
        case "print" if subject == STRING:
            return "print_endline"
    return _SHOW_SCALAR.get(subject.name) if name == "show" else None


def _as_match(node: Any) -> Any:
    """`if x = [] then a else b` as `match x with [] -> a | _ -> b`, which works whatever the list holds."""
    match node.condition if isinstance(node, s.If) else node:
        case s.Apply(s.Name(name) as function, operands) if tests_a_constant(function, operands):
            other, constant = operands if is_constant(operands[1]) else operands[::-1]
            yes, no = (node.then, node.otherwise or s.Literal(None)) if isinstance(node, s.If) else _TRUTHS
            equal, different = (yes, no) if name in ("=", "==") else (no, yes)
            cases = s.Case(constant, None, equal), s.Case(s.Wildcard(type=other.type), None, different)
            return s.Match(other, cases, span=node.span, type=node.type)
    return node
