"""A whole translation: a copy of each function for each choice of its arguments' kinds.

Translating is also what finds the kinds. It is done in rounds, and the round that learns nothing gives the program.
"""

from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from attrs import evolve, frozen

from nablam.frontends import terms
from nablam.frontends.subset import arrays, conversions
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.calls import Body, Input, Surroundings
from nablam.frontends.subset.definition import Definition, Target, fetch
from nablam.frontends.subset.expressions import closure
from nablam.frontends.subset.kinds import Kind, Kinds, Refused
from nablam.frontends.subset.scopes import parameters, scope_of
from nablam.frontends.subset.statements import Exits, Statements
from nablam.frontends.subset.writer import Code, Dead, Problem, dict_code, parts
from nablam.frontends.terms import call
from nablam.lang.graphs import components, is_cyclic
from nablam.lang.parse import syntax as s
from nablam.lang.types import Type, names_in

SUPPORT = Path(__file__).with_name("python.nab"), Path(__file__).with_name("numpy.nab")
MOST_COPIES = 20  # Of one function within itself, as when each recursive call has a larger tuple.
MOST_REMEDIES = 12


class NeedsInts(Exception):
    """The translation might work with the values of its ints, as when one is an axis."""


@frozen(eq=False)
class Translation:
    """`entry` takes the arguments as data, then that of each of the `inputs`, and gives data of the kind `result`.

    `assumed` has the constants from outside that went into the code.
    """

    items: Sequence[s.Let]
    entry: str
    result: Kind
    types: Sequence[Type]
    inputs: Sequence[Input]
    assumed: Sequence[tuple[Any, str, Any]]

    def is_current(self) -> bool:
        for holder, name, value in self.assumed:
            if (now := fetch(holder, name)) is not value and not _is_same(now, value):
                return False
        return True


def _is_same(one: Any, other: Any) -> bool:
    """A method, or a number that a property computes, is a new object each time."""
    if type(one) is tuple and type(other) is tuple:
        return len(one) == len(other) and all(map(_is_same, one, other))
    return k.Known(one) == k.Known(other) or (callable(one) and type(one) is type(other) and bool(one == other))


class _Key(NamedTuple):
    """Lists and closures say too little in their kinds, so a function that takes one gets a copy for each `site`."""

    body: Body
    kinds: object
    site: Hashable = None


def _outline(kind: Kind, coarse: bool) -> object:
    """A `coarse` one leaves out what may differ from one recursive call to the next."""
    match kind:
        case k.Tuple(_, k.Closure()) if coarse:
            return kind.form
        case k.Tuple(kinds, form):
            return (form, *[_outline(own, coarse) for own in kinds])
        case k.Maybe(_, present):
            return (k.Maybe, _outline(present, coarse))
        case k.List() | k.Function():
            return type(kind)
        case k.Array() if coarse:
            return evolve(kind, plain=False)
    return (k.scalar(kind) or kind) if coarse else kind


def _has_labels(kind: Kind) -> bool:
    inner = kind.parts if isinstance(kind, k.Tuple) else [kind.present] if isinstance(kind, k.Maybe) else []
    return isinstance(kind, k.List | k.Function) or any(map(_has_labels, inner))


def _passed(kind: Kind) -> Kind:
    """A float is passed at run time, where a constant int may be needed as an axis or a bound."""
    if isinstance(kind, k.Tuple):
        return evolve(kind, parts=tuple(map(_passed, kind.parts)))
    return own if (own := k.scalar(kind)) in (k.FLOAT, k.FLOAT64) and own else kind


class _Round(Surroundings):
    def __init__(self, kinds: Kinds, definitions: dict[Any, Definition]) -> None:
        super().__init__(kinds, definitions)
        self.copies: dict[_Key, _Copy] = {}


class _Copy(Statements):
    """`callers` are the copies whose translation is waiting for this one, each with the outline of its arguments."""

    round: _Round

    def __init__(self, round_: _Round, key: _Key, callers: Sequence[tuple[_Key, object]], stem: str) -> None:
        super().__init__(round_, key.body.definition, key)
        self.scope = scope_of(key.body.node)
        self.callers, self.name = callers, self.fresh(stem)
        self.calls: list[_Key] = []
        self.code: s.Term | None = None

    def call_copy(self, body: Body, variables: Mapping[str, Code]) -> Code:
        given = dict_code(variables)
        kind, outer = _passed(given.kind), [pair for pair in self.callers if pair[0].body == body]
        if len(outer) > MOST_COPIES:
            raise Refused("the types of these arguments grow with each recursive call")
        new = _Key(body, _outline(kind, coarse=False), self.site() if _has_labels(kind) else None)
        key = next((own for own, outline in outer if outline == _outline(kind, coarse=True)), new)
        wanted = self.kinds.widen((key, "parameters"), kind)
        arguments = [code.term for code in parts(self.convert(given, wanted)) if not isinstance(code.kind, k.Known)]
        self.calls.append(key)
        self.changes += 1
        if key not in self.round.copies:
            callers = [*self.callers, (key, _outline(kind, coarse=True))]
            self.round.copies[key] = _Copy(self.round, key, callers, getattr(body.node, "name", "anonymous"))
            self.round.copies[key].define(key, wanted, self)
        copy = self.round.copies[key]
        if copy.code and (key, "result") not in self.kinds.known:
            self.emit(terms.let(terms.NOTHING, call(copy.name, *arguments)))
            raise Dead
        return self.let(call(copy.name, *arguments), self.kinds[key, "result"])

    def define(self, key: _Key, wanted: Kind, caller: "_Copy") -> None:
        assert isinstance(wanted, k.Tuple)
        body, self.span, self.quiet = key.body, caller.span, caller.quiet and key.body.definition is caller.definition
        with self.at(body.node):
            names = [str(name) for name in wanted.form.keys]
            pairs = [self.pattern(kind, name.partition("=")[0]) for name, kind in zip(names, wanted.parts, strict=True)]
            variables = {name: code for name, (_, code) in zip(names, pairs, strict=True)}
            own = {parameter.arg for parameter in parameters(body.node)}
            captured = {name.removeprefix("^"): code for name, code in variables.items() if name not in own}
            beside = {node.name: closure(body._replace(node=node), captured) for node in body.row}
            variables = {**captured, **beside, **{name: variables[name] for name in own}}
            result = self.nested(lambda: self.body(body.node, variables, Exits(self.leave)))
            self.finish([pair for pair in pairs if not isinstance(pair[1].kind, k.Known)], result)

    def leave(self, code: Code) -> s.Term:
        return self.arrive((self.where, "result"), arrays.kept(self, code))

    def finish(self, pairs: Sequence[tuple[s.Term, Code]], result: s.Term) -> None:
        types = [self.kinds.held(code.kind) for _, code in pairs]
        patterns = [
            pattern if k.OPAQUE.name in names_in([type_]) else s.Annotated(pattern, type_)
            for (pattern, _), type_ in zip(pairs, types, strict=True)
        ]
        self.code = terms.located(terms.fun(patterns, result), self.span)


class _Entry(_Copy):
    """What Python calls. Which inputs there are is known only when the rest has been written."""

    def __init__(self, round_: _Round, target: Target, given: Mapping[str, Kind], keywords: Sequence[str]) -> None:
        definition = target.definition
        stem = "_".join([*[derivative.name for derivative in target.derivatives[::-1]], definition.node.name])
        super().__init__(round_, _Key(Body(definition, definition.node), None), [], stem)
        self.result: Kind = k.NONE
        self.span = definition.span(definition.node)
        pairs = {name: self.pattern(kind, name) for name, kind in given.items()}

        def body() -> s.Term:
            codes = {name: conversions.inward(self, code, name) for name, (_, code) in pairs.items()}
            named = {name: codes.pop(name) for name in keywords}
            result = conversions.outward(self, self.call_target(target, [*codes.values()], named))
            self.result = result.kind
            return result.term

        result = self.nested(body)
        inputs = [self.pattern(each.data, each.name.lstrip("=")) for each in round_.inputs.values()]
        fills = [
            call(":=", each.cell, code.term) for each, (_, code) in zip(round_.inputs.values(), inputs, strict=True)
        ]
        self.data = [code.kind for _, code in [*pairs.values(), *inputs]]
        self.finish([*pairs.values(), *inputs], terms.block(fills, result))


def _settled(target: Target, given: Mapping[str, Kind], keywords: Sequence[str], kinds: Kinds, cache: Any) -> _Entry:
    while True:
        before, entry = kinds.changes, _Entry(_Round(kinds, cache), target, given, keywords)
        if kinds.changes == before and entry.problems:  # A list that nothing is put in holds floats.
            for label in {kinds.root(label) for label in kinds.sites.values()}:
                if (label, "length") in kinds.known and (label, "item") not in kinds.known:
                    kinds.widen((label, "item"), k.FLOAT)
        if kinds.changes == before:
            return entry


def translate(
    target: Target, given: Mapping[str, Kind], keywords: Sequence[str] = (), ints: bool = False
) -> Translation:
    """`given` has the name and the kind of each argument. `ints` says that the ints among them are constants."""
    choices: frozenset[Hashable] = frozenset(["ints"] * ints)
    definitions: dict[Any, Definition] = {}
    for _ in range(MOST_REMEDIES):
        entry = _settled(target, given, keywords, Kinds(choices), definitions)
        if not entry.problems:
            return _translation(entry)
        problem: Problem = max(entry.problems, key=lambda problem: problem.certain)
        if not (remedies := {*problem.remedies} - choices - {"ints"}):
            break
        choices |= remedies
    if "ints" in problem.remedies and not ints:
        raise NeedsInts from problem.error
    raise problem.error


def _translation(entry: _Entry) -> Translation:
    copies, inputs = entry.round.copies, [*entry.round.inputs.values()]
    graph = {key: copy.calls for key, copy in copies.items()}
    items = [
        terms.located(terms.let(each.cell, call("ref", conversions.placeholder(entry, each.data))), entry.span)
        for each in inputs
    ]
    groups = [([copies[key] for key in keys], is_cyclic(keys, graph)) for keys in components(graph)]
    for group, recursive in [*groups, (list[_Copy]([entry]), False)]:
        bindings = tuple([s.Binding(copy.name, copy.code) for copy in group if copy.code])
        items.append(terms.tidied(terms.located(s.Let(bindings, recursive), group[0].span)))
    name = entry.name
    match items[-1].bindings[0].value:  # It may only pass its arguments on.
        case s.Lambda(own, s.Apply(s.Name() as inner, arguments)) if "#" in inner.name:
            if terms.identity(s.Tuple(tuple(map(s.unannotated, own)))) == terms.identity(s.Tuple(arguments)):
                name, items = inner, items[:-1]
    spelled, first = terms.finished(items, name, *SUPPORT)
    types = [entry.kinds.held(kind) for kind in [*entry.data, entry.result]]
    return Translation(spelled, first, entry.result, types, inputs, [*entry.round.assumed.values()])
