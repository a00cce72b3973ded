"""Any stage as a whole program: its types, its definitions with their signatures, and names that do not clash."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from attrs import evolve

from nablam.lang import syntax as s
from nablam.lang.core import Program, Var
from nablam.lang.graphs import components
from nablam.lang.layout import Line, text_of
from nablam.lang.library import PRELUDE, contents
from nablam.lang.names import Names
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.printer import Printer
from nablam.lang.resugar import resugar
from nablam.lang.typed import Typed
from nablam.lang.types import BUILTIN_VARIANTS, UNIT, Variants, uncurry

Stage = Typed | s.Tree | Program

KEYWORDS = frozenset(
    {"and", "as", "assert", "begin", "do", "done", "downto", "else", "end", "false", "for", "fun", "function", "if"}
    | {"in", "let", "match", "mod", "of", "rec", "then", "to", "true", "type", "when", "while", "with", "_"}
)


class Section(NamedTuple):
    """One top-level item and its text."""

    item: s.Item
    lines: list[Line]


def show_program(program: Stage, flat: bool = False) -> str:
    return text_of(lines_of(sections(program, flat)))


def lines_of(parts: Iterable[Section]) -> list[Line]:
    """The sections in order, with an empty line around each that takes several."""
    lines: list[Line] = []
    spacious = False
    for _, own in parts:
        if lines and (spacious or len(own) > 1):
            lines.append(Line(""))
        lines += own
        spacious = len(own) > 1
    return lines


def sections(program: Stage, flat: bool = False) -> list[Section]:
    """Unless `flat`, a temporary that is used once is written where it is used."""
    if isinstance(program, Typed):
        return [Section(item, Printer().lines(item)) for item in program.written]
    tree = resugar(program, flat) if isinstance(program, Program) else program
    result = [] if isinstance(tree.main.result, s.Literal) else [tree.main.result]
    annotate = _Annotator(tree.variants)
    lets = [annotate.node(_as_let(statement)) for statement in [*tree.library, *tree.main.statements, *result]]
    namer = _Namer([variable for let in lets for binding in let.bindings for variable in s.binders(binding.pattern)])
    printer = Printer(namer.name)
    found = [Section(group, printer.lines(group)) for group in _type_groups(tree.variants)]
    for let in lets:
        namer.forget_locals()
        found.append(Section(let, printer.lines(let)))
    return found


def _as_let(statement: s.Statement) -> s.Let:
    if isinstance(statement, s.Let):
        return statement
    pattern = s.Literal(None) if statement.type == UNIT else s.Wildcard()
    return s.Let((s.Binding(pattern, statement, span=statement.span),), span=statement.span)


def _type_groups(variants: Variants) -> list[s.TypeGroup]:
    graph = {name: variant.mentions() for name, variant in variants.items() if name not in BUILTIN_VARIANTS}
    return [
        s.TypeGroup(tuple(s.TypeDefinition(name, (), variants[name].constructors) for name in component))
        for component in components(graph)
    ]


class _Annotator:
    """Writes out the types of parameters and results, and of constructors whose name is not theirs alone."""

    def __init__(self, variants: Variants) -> None:
        self.owners = Counter(constructor.name for variant in variants.values() for constructor in variant.constructors)

    def node(self, node: s.N) -> s.N:
        return s.map_children(node, self.child)

    def child(self, node: s.Node) -> s.Node:
        node = self.node(node)
        match node:
            case s.Construct(name) if self.owners[name] > 1:
                return s.Annotated(node, node.type)
            case s.Lambda(parameters):
                typed = [p if isinstance(p, s.Literal | s.Annotated) else s.Annotated(p, p.type) for p in parameters]
                return evolve(node, parameters=tuple(typed))
            case s.Binding(s.Name(), s.Lambda(_, body) as function):
                _, result = uncurry(function.type, len(function.parameters))
                return evolve(node, value=evolve(function, body=s.Annotated(s.unannotated(body), result)))
        return node


class _Namer:
    """Top-level names are unique in the program, and local ones in their top-level item."""

    def __init__(self, top_level: Sequence[Var]) -> None:
        self.globals = self.locals = Names({*KEYWORDS, *PRIMITIVES, *contents(PRELUDE).definitions})
        self.given: dict[Var, str] = {}
        for variable in top_level:
            self.name(s.Name(variable.name, variable))

    def forget_locals(self) -> None:
        self.locals = Names(self.globals)

    def name(self, name: s.Name) -> str:
        if name.binder is None:
            return name.name
        if name.binder not in self.given:
            head, dot, rest = (name.binder.name or "t").partition(".")
            self.given[name.binder] = self.locals.fresh(f"{head.lower()}_{rest}" if dot else head)
        return self.given[name.binder]
