"""Any stage as a whole program: its types, its definitions with their signatures, and names that do not clash."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nablam.lang.core import Function, Program, Var
from nablam.lang.graphs import components
from nablam.lang.infer.typed import Typed
from nablam.lang.names import RESERVED as RESERVED
from nablam.lang.parse import syntax as s
from nablam.lang.show.annotations import annotated
from nablam.lang.show.declarations import aliases_for, declarations
from nablam.lang.show.layout import Line, text_of
from nablam.lang.show.naming import Namer
from nablam.lang.show.printer import show_item
from nablam.lang.show.resugar import resugar
from nablam.lang.types import UNIT, Type

Stage = Typed | s.Tree | Program

LONGEST_RUN = 12  # Steps at the top level.

LIBRARY_HEADING, PROGRAM_HEADING = "(* -- library and derived code -- *)", "(* -- the program -- *)"


class Section(NamedTuple):
    """One top-level item and its text.

    `origins` names the user's definitions that its functions were made from. `library` marks the code before the
    user's: what is built in or derived, and calls none of theirs. `functions` has the text of each name.
    """

    item: s.Item
    lines: list[Line]
    origins: frozenset[str] = frozenset()
    library: bool = False
    functions: Mapping[Function, str] = {}

    @property
    def is_built_in(self) -> bool:
        """Whether it is library or derived code, wherever it has to stand."""
        return self.library or (bool(self.functions) and not self.origins)


def show_program(program: Stage, flat: bool = False) -> str:
    return text_of(lines_of(sections(program, flat)))


def lines_of(parts: Iterable[Section]) -> list[Line]:
    """The sections in order under their headings, with an empty line around each that takes several."""
    lines: list[Line] = []
    spacious = in_library = in_types = False
    for part in parts:
        pieces = [(part.lines, len(part.lines) > 1)]
        if in_types and not isinstance(part.item, s.TypeGroup | s.Exceptions):
            spacious = True
        if part.library != in_library:
            pieces.insert(0, ([Line(LIBRARY_HEADING if part.library else PROGRAM_HEADING)], True))
        for own, apart in pieces:
            lines += [Line(""), *own] if lines and (spacious or apart) else own
            spacious = apart
        in_library, in_types = part.library, isinstance(part.item, s.TypeGroup | s.Exceptions)
    return lines


def sections(program: Stage, flat: bool = False) -> list[Section]:
    """Unless `flat`, a temporary that is used once is written where it is used."""
    if isinstance(program, Typed):
        return [Section(item, _lines(item)) for item in program.written]
    if isinstance(program, Program):
        tree, meanings = resugar(program, flat)
        functions = {variable: named for variable, named in meanings.items() if isinstance(named, Function)}
        active = {variable for variable, named in meanings.items() if named in program.active}
        origins = {variable: function.origin for variable, function in functions.items()}
    else:
        functions, active = {}, set()
        tree, origins = program, {variable: variable.name for variable in s.defined(*program.main.statements)}
    result = [] if isinstance(tree.main.result, s.Literal) else [tree.main.result]
    own = [_as_let(statement) for statement in _gathered([*tree.main.statements, *result], functions)]
    library = _by_name(tree.library)
    aliases, namer = aliases_for([*library, *own], tree.variants), Namer(s.defined(*own, *library), origins, active)
    short = {type_: Type(group.definitions[0].name) for type_, group in aliases.items()}
    found = [Section(item, _lines(item)) for item in declarations(tree.variants, aliases)]
    for position, let in enumerate(annotated([*library, *own], tree.variants, short)):
        item = s.map_children(let, namer.top_level)
        made_from = frozenset(origins[variable] for variable in s.defined(let) if origins.get(variable))
        names = {functions[variable]: namer.given[variable] for variable in s.defined(let) if variable in functions}
        found.append(Section(item, _lines(item), made_from, position < len(library), names))
    return found


def _lines(item: s.Item) -> list[Line]:
    first, *rest = show_item(item)
    return [Line(first.text, first.spans if isinstance(item, s.Let) else (item.span, *first.spans)), *rest]


def _by_name(lets: Sequence[s.Let]) -> list[s.Let]:
    """Each after what it needs, and otherwise in the order of their names, which is the same at every stage."""
    owners = {variable: let for let in lets for variable in s.defined(let)}
    ordered = sorted(lets, key=lambda let: [variable.name.lower() for variable in s.defined(let)])
    graph = {let: [owners[variable] for variable in s.binders(let) if variable in owners] for let in ordered}
    return [let for (let,) in components(graph)]


def _gathered(statements: Sequence[s.Statement], functions: Mapping[Var, Function]) -> Sequence[s.Statement]:
    """`anf` spreads the user's `let () = …` over the top level. A long run of such steps is one block again."""
    last_function = max(
        [at for at, each in enumerate(statements) if not functions.keys().isdisjoint(s.defined(each))], default=-1
    )
    start = next((at for at, each in enumerate(statements) if at > last_function and not isinstance(each, s.Let)), None)
    if (
        not functions
        or start is None
        or len(statements) - start < LONGEST_RUN
        or isinstance(end := statements[-1], s.Let)
    ):
        return statements
    return [*statements[:start], s.Block(tuple(statements[start:-1]), end, type=end.type, span=statements[start].span)]


def _as_let(statement: s.Statement) -> s.Let:
    if isinstance(statement, s.Let):
        return statement
    pattern = s.Literal(None) if statement.type == UNIT else s.Wildcard()
    return s.Let((s.Binding(pattern, statement, span=statement.span),), span=statement.span)
