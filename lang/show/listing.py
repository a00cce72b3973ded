"""Any stage as a whole program: its types, its definitions with their signatures, and names that do not clash."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from attrs import evolve

from nablam.lang.core import Program, Var
from nablam.lang.graphs import components
from nablam.lang.infer.typed import Typed
from nablam.lang.library import PRELUDE, contents
from nablam.lang.names import Names
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES
from nablam.lang.show.layout import Line, text_of
from nablam.lang.show.printer import show_item
from nablam.lang.show.resugar import resugar
from nablam.lang.types import BUILTIN_ARITIES, BUILTIN_VARIANTS, UNIT, Type, Variants, uncurry

Stage = Typed | s.Tree | Program

KEYWORDS = frozenset(
    {"and", "as", "assert", "begin", "do", "done", "downto", "else", "end", "false", "for", "fun", "function", "if"}
    | {"in", "let", "match", "mod", "of", "rec", "then", "to", "true", "type", "when", "while", "with", "_"}
)
RESERVED = KEYWORDS | {"inf", "nan"}  # Constants are printed by these names.

LONGEST_TUPLE_TYPE = 40  # Characters, beyond which it gets a name.

LIBRARY_HEADING, PROGRAM_HEADING = "(* -- library and derived code -- *)", "(* -- the program -- *)"


class Section(NamedTuple):
    """One top-level item and its text.

    `origins` names the user's definitions that its functions were made from. `library` marks the code before the
    user's: what is built in or derived, and calls none of theirs.
    """

    item: s.Item
    lines: list[Line]
    origins: frozenset[str] = frozenset()
    library: bool = False


def show_program(program: Stage, flat: bool = False) -> str:
    return text_of(lines_of(sections(program, flat)))


def lines_of(parts: Iterable[Section]) -> list[Line]:
    """The sections in order under their headings, with an empty line around each that takes several."""
    lines: list[Line] = []
    spacious = in_library = in_types = False
    for part in parts:
        pieces = [(part.lines, len(part.lines) > 1)]
        if in_types and not isinstance(part.item, s.TypeGroup):
            spacious = True
        if part.library != in_library:
            pieces.insert(0, ([Line(LIBRARY_HEADING if part.library else PROGRAM_HEADING)], True))
        for own, apart in pieces:
            lines += [Line(""), *own] if lines and (spacious or apart) else own
            spacious = apart
        in_library, in_types = part.library, isinstance(part.item, s.TypeGroup)
    return lines


def sections(program: Stage, flat: bool = False) -> list[Section]:
    """Unless `flat`, a temporary that is used once is written where it is used."""
    if isinstance(program, Typed):
        return [Section(item, show_item(item)) for item in program.written]
    if isinstance(program, Program):
        tree, origins = resugar(program, flat)
    else:
        tree, origins = program, {variable: variable.name for variable in s.defined(*program.main.statements)}
    result = [] if isinstance(tree.main.result, s.Literal) else [tree.main.result]
    own = [_as_let(statement) for statement in [*tree.main.statements, *result]]
    library = _by_name(tree.library)
    aliases = _aliases([*library, *own], tree.variants)
    namer = _Namer(s.defined(*own, *library), origins)
    declared = [s.TypeGroup((s.TypeDefinition(alias.name, (), type_),)) for type_, alias in aliases.items()]
    found = [Section(group, show_item(group)) for group in [*_type_groups(tree.variants), *declared]]
    for position, let in enumerate(_annotated([*library, *own], tree.variants, aliases)):
        item = s.map_children(let, namer.top_level)
        made_from = frozenset(origins[variable] for variable in s.defined(let) if origins.get(variable))
        found.append(Section(item, show_item(item), made_from, position < len(library)))
    return found


def _by_name(lets: Sequence[s.Let]) -> list[s.Let]:
    """Each after what it needs, and otherwise in the order of their names, which is the same at every stage."""
    owners = {variable: let for let in lets for variable in s.defined(let)}
    ordered = sorted(lets, key=lambda let: [variable.name.lower() for variable in s.defined(let)])
    graph = {let: [owners[variable] for variable in s.binders(let) if variable in owners] for let in ordered}
    return [let for (let,) in components(graph)]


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


def _aliases(lets: Sequence[s.Let], variants: Variants) -> dict[Type, Type]:
    """A name for each long tuple type that several parameters have, after what they are mostly called."""
    stems: dict[Type, Counter[str]] = {}
    for function in (node for node in s.descendants(*lets) if isinstance(node, s.Lambda)):
        for parameter in function.parameters:
            if isinstance(parameter, s.Name) and parameter.type.name == "*":
                stems.setdefault(parameter.type, Counter())[parameter.name] += 1
    names, aliases = Names({*RESERVED, *variants, *BUILTIN_ARITIES}), {}
    for type_, counts in stems.items():
        if counts.total() > 1 and len(str(type_)) > LONGEST_TUPLE_TYPE:
            words = [stem for stem, _ in counts.most_common() if len(stem) > 2]
            aliases[type_] = Type(names.fresh(words[0] if words else "tuple"))
    return aliases


def _annotated(lets: Sequence[s.Let], variants: Variants, aliases: Mapping[Type, Type]) -> list[s.Let]:
    """With the types of parameters and results written out, and of constructors whose name is not theirs alone."""
    owners = Counter(constructor.name for variant in variants.values() for constructor in variant.constructors)

    def short(type_: Type) -> Type:
        alias = aliases.get(type_) if type_.name == "*" else None
        return alias or Type(type_.name, tuple([short(argument) for argument in type_.arguments]))

    def typed(term: s.Term) -> s.Term:
        return term if isinstance(term, s.Literal | s.Annotated) else s.Annotated(term, short(term.type))

    def annotate(node: s.Node) -> s.Node:
        match node := s.map_children(node, annotate):
            case s.Construct(name) if owners[name] > 1:
                return typed(node)
            case s.Lambda(parameters):
                return evolve(node, parameters=tuple(map(typed, parameters)))
            case s.Binding(s.Name(), s.Lambda(_, body) as function):
                _, result = uncurry(function.type, len(function.parameters))
                return evolve(node, value=evolve(function, body=s.Annotated(s.unannotated(body), short(result))))
        return node

    return [s.map_children(let, annotate) for let in lets]


class _Namer:
    """Gives each variable its text.

    Top-level names are unique, and the user's choose first. A local name hides no other local, and nothing that its
    definition mentions. It is free again where its scope ends.
    """

    def __init__(self, top_level: Sequence[Var], origins: Mapping[Var, str]) -> None:
        self.given: dict[Var, str] = {}
        self.names = Names({*RESERVED, *PRIMITIVES})
        self.bind(variable for variable in top_level if origins.get(variable) == variable.name)
        self.names = Names({*RESERVED, *PRIMITIVES, *contents(PRELUDE).definitions, *self.given.values()})
        self.bind([variable for variable in top_level if variable not in self.given])
        self.globals = dict(self.given)

    def bind(self, variables: Iterable[Var]) -> None:
        for variable in variables:
            head, dot, rest = (variable.name or "t").partition(".")
            self.given[variable] = self.names.fresh(f"{head.lower()}_{rest}" if dot else head)

    def top_level(self, binding: s.Binding) -> s.Node:
        mentioned = [self.globals.get(name.binder, "") if name.binder else name.name for name in s.names(binding)]
        self.names = Names({*RESERVED, *mentioned})
        return self.node(binding)

    def node(self, node: s.Node) -> s.Node:
        match node:
            case s.Name(_, binder) if binder:
                return evolve(node, name=self.given[binder])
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
