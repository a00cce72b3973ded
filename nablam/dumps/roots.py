"""Code that the program does not run has no place in its stages. This gives it one, so that a dump can show it.

The code becomes a function that is never inlined, called on arguments of which the passes can know nothing.
"""

import re
from collections.abc import Sequence

from attrs import evolve

from nablam.lang.core import Var
from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.graphs import reachable
from nablam.lang.infer.typed import Typed, check_items
from nablam.lang.names import RESERVED, Names
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.types import uncurry


def is_unused(typed: Typed, name: str) -> bool:
    """Whether `name` is a top-level function that nothing which runs can reach."""
    types = {variable: typed.library.solver.resolve(variable.type) for variable in s.defined(*typed.statements)}
    owners = {variable: statement for statement in typed.statements for variable in s.defined(statement)}

    def needs(statement: s.Statement) -> list[s.Statement]:
        return [owners[variable] for variable in s.binders(statement) if variable in owners]

    def is_function(variable: Var) -> bool:
        return types[variable].name == "->"

    running = [each for each in typed.statements if not (own := s.defined(each)) or not all(map(is_function, own))]
    reached, named = reachable(running, needs), [variable for variable in owners if variable.name == name]
    return bool(named) and not any(owners[variable] in reached for variable in named)


def with_root(typed: Typed, text: str) -> tuple[Typed, str]:
    """The program with a function for the expression `text`, and that function's name."""
    source = Source("<expr>", text)
    span, parsed = Span(source, 0, len(text)), parse(source)
    if len(parsed) != 1 or not isinstance(term := parsed[0], s.Term):
        raise Error("syntax", "this is not one expression", span)
    trial = check_items([*typed.written, term])
    count = len(uncurry(trial.library.solver.readable(trial.statements[-1].type)[0])[0])
    items, own = [*typed.written], _definition(typed.written, term.name) if isinstance(term, s.Name) else None
    if own and isinstance(term, s.Name) and count and (is_unused(typed, term.name) or isinstance(own.value, s.Lambda)):
        name, whole = term.name, evolve(own, value=_taking(count, own.value, typed))
        items = [
            evolve(item, bindings=tuple([whole if b is own else b for b in item.bindings]))
            if isinstance(item, s.Let)
            else item
            for item in items
        ]
    else:
        name = _name_for(text, typed)
        items.append(s.Let((s.Binding(s.Name(name, span=span), _taking(count, term, typed), span=span),), span=span))
    unknown = [s.Apply(s.Name(".()"), (s.Array(()), s.Literal(0))) for _ in range(count or 1)]
    call = s.Apply(s.Name(name, span=span), tuple(unknown), span=span)
    return check_items([*items, s.Let((s.Binding(s.Wildcard(), call, span=span),), span=span)]), name


def _definition(items: Sequence[s.Item], name: str) -> s.Binding | None:
    bindings = [binding for item in items if isinstance(item, s.Let) for binding in item.bindings]
    return next((b for b in reversed(bindings) if isinstance(b.pattern, s.Name) and b.pattern.name == name), None)


def _taking(count: int, term: s.Term, typed: Typed) -> s.Term:
    """`term` as a function that is written with all its parameters: `grad f` as `fun x -> grad f x`."""
    written, body = (term.parameters, term.body) if isinstance(term, s.Lambda) else ((), term)
    names = Names({each.name for each in s.defined(*typed.statements)} | {each.name for each in s.names(*written)})
    more = tuple([s.Name(names.fresh("xyz"[at % 3]), span=term.span) for at in range(count - len(written))])
    if more:
        function, given = (body.function, body.arguments) if isinstance(body, s.Apply) else (body, ())
        body = s.Apply(function, (*given, *more), span=term.span)
    return s.Lambda((*written, *more) or (s.Literal(None, span=term.span),), body, span=term.span)


def _name_for(text: str, typed: Typed) -> str:
    """`grad loss` is `grad_loss`."""
    words = [word for word in re.findall(r"\b[a-z][a-z0-9_]*", text.partition("fun ")[0]) if word not in RESERVED]
    taken = {variable.name for variable in s.defined(*typed.statements)}
    return Names(taken).fresh("_".join(words[:3] if len(words) > 1 else [*words, "expression"]))
