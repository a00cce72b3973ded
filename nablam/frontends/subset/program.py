"""A whole translation: a copy of each function for each choice of its arguments' types.

Translating is also what finds the types. It is done in rounds, and the round that learns nothing gives the text.
"""

import ast
from bisect import bisect_right
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import frozen

from nablam.frontends.subset.definition import Definition, Target
from nablam.frontends.subset.statements import MARK, Statements, indented
from nablam.frontends.subset.types import Code, Types, call, constant, convert, held
from nablam.frontends.subset.variables import Refused
from nablam.frontends.text import excerpt, plain_name, reserved
from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.names import Names
from nablam.lang.types import Type, names_in

ARITHMETIC = Path(__file__).with_name("python.nab")
MOST_COPIES = 100  # Of one function within itself, as when each recursive call has a larger tuple.


@frozen(eq=False)
class Translation:
    """`support` has the definitions that `source` takes from `python.nab`, and `entry` names the function to call.

    `origins` has the offsets in `source` at which the text for a Python statement starts. `assumed` has the values
    of the outside names that went into the text.
    """

    support: Source
    source: Source
    entry: str
    origins: Sequence[tuple[int, Span]]
    assumed: Sequence[tuple[Definition, tuple[str, ...], Any]]

    def is_current(self) -> bool:
        return not self.assumed or all(definition.lookup(path) is value for definition, path, value in self.assumed)

    def relocated(self, error: Error) -> Error:
        """An error in the text, at the Python statement."""
        if error.span.source is not self.source:
            return error
        index = bisect_right(self.origins, error.span.start, key=lambda origin: origin[0])
        return Error(error.kind, error.message, self.origins[max(index - 1, 0)][1], error.hint)


class _Key(NamedTuple):
    """A function that takes a function gets a copy for each `site`, since the types of its arguments say too little."""

    definition: Definition
    types: tuple[Type, ...]
    site: Hashable = None


class _Copy(Statements):
    """`callers` are the copies whose translation is waiting for this one."""

    def __init__(self, round_: "_Round", key: _Key, callers: Sequence[_Key]) -> None:
        super().__init__(key.definition, key, round_.types, Names(round_.reserved))
        self.round, self.callers = round_, [*callers, key]
        self.calls: list[_Key] = []
        self.text = ""

    def call_definition(self, definition: Definition, site: ast.AST, arguments: Sequence[Code]) -> Code:
        missing = len(definition.parameters) - len(arguments)
        if not 0 <= missing <= len(definition.defaults):
            count = len(definition.parameters)
            raise Refused(f"`{definition.node.name}` takes {count} argument{'s' * (count != 1)}, not {len(arguments)}")
        arguments = [*arguments, *map(constant, definition.defaults[len(definition.defaults) - missing :])]
        given = Type("parameters", tuple([argument.type for argument in arguments]))
        key, outer = _Key(definition, held(given).arguments), [k for k in self.callers if k.definition is definition]
        if "#" in names_in(key.types):
            key = key._replace(site=next((k.site for k in outer if k.site), (self.key, site)))
        if len(outer) > MOST_COPIES:
            raise Refused("the types of these arguments grow with each recursive call")
        label = self.types.label(key)
        wanted = self.types.widen_function(label, "parameters", given).arguments
        self.calls.append(key)
        if key not in self.round.copies:
            self.round.copies[key] = copy = _Copy(self.round, key, self.callers)
            names, lines = copy.parameters(definition.node, wanted)
            copy.define(self.round.names.get(key, "_"), names, lines + copy.body(definition.node, label))
        return call(self.round.names.get(key, "_"), self.types[label, "result"], *map(convert, arguments, wanted))

    def define(self, name: str, parameters: Sequence[Code], lines: Sequence[str]) -> None:
        texts = [p.text if "#" in names_in([held(p.type)]) else f"({p.text} : {held(p.type)})" for p in parameters]
        head = f"{self.mark(self.definition.node)}{name} {' '.join(texts) or '()'} ="
        self.text = "\n".join([head, *indented(lines)])


class _Round:
    def __init__(self, target: Target, given: Mapping[str, Type], types: Types, names: Mapping[_Key, str]) -> None:
        self.types, self.names = types, names
        self.reserved = {*reserved(ARITHMETIC), *names.values()}
        self.copies: dict[_Key, _Copy] = {}
        self.key, node = _Key(target.definition, (), "entry"), target.definition.node
        self.entry = entry = _Copy(self, self.key, [])
        entry.callers = []
        parameters = [Code(entry.names.fresh(plain_name(name)), type_) for name, type_ in given.items()]
        text = entry.attempt(node, lambda: entry.call_target(target, node)(parameters).text, "")
        entry.define(names.get(self.key, "_"), parameters, [text])
        self.problems = [problem for copy in [*self.copies.values(), entry] for problem in copy.problems]
        if target.derivatives:
            self.copies[self.key] = entry


def translate(target: Target, given: Mapping[str, Type]) -> Translation:
    """`given` has the name and the type of each argument."""
    types, before = Types(), None
    while before != (now := (dict(types.known), dict(types.linked))):
        before, last = now, _Round(target, given, types, {})
    if last.problems:
        raise max(last.problems, key=lambda problem: problem.certain).error
    fresh, stem = Names(reserved(ARITHMETIC)).fresh, "_".join([*target.derivatives[::-1], target.definition.node.name])
    names = {key: fresh(plain_name(stem if key is last.key else key.definition.node.name)) for key in last.copies}
    last = _Round(target, given, types, names)
    graph, text, origins = {key: copy.calls for key, copy in last.copies.items()}, "", []
    for group in components(graph):
        for key in group:
            text += "and " if key != group[0] else "let rec " if is_cyclic(group, graph) else "let "
            for index, piece in enumerate(f"{last.copies[key].text}\n\n".split(MARK)):
                if index % 2:
                    origins.append((len(text), Span(key.definition.source, *map(int, piece.split()))))
                else:
                    text += piece
    assumed = {(c.definition, path): value for c in last.copies.values() for path, value in c.assumed.items()}
    source = Source(f"<{target.definition.node.name} in Nablam>", text[:-1])
    entry = names[last.key if target.derivatives else last.entry.calls[0]]
    support = Source(ARITHMETIC.name, excerpt(ARITHMETIC, text), builtin=True)
    return Translation(support, source, entry, origins, [(*key, value) for key, value in assumed.items()])
