"""From the trees of the grammar's rules to the nodes of the syntax tree. What is only notation ends here."""

from collections.abc import Callable
from typing import Any, cast

from attrs import evolve
from lark import Token, Tree

from nablam.lang.diagnostics import NOWHERE, Error, Fault, Span
from nablam.lang.literals import read_int, unquote
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import At, too_large_int
from nablam.lang.parse.lexer import operator_class
from nablam.lang.types import Constructor, Type

DEEPEST_NESTING = 25_000
LONGEST_FLOAT = 1_100  # Enough to write any double exactly.

# How much a rule counts towards the nesting, if not 1. A chain becomes flat, and a type costs the square of its depth.
_NESTING = {"sequence": 0, "named_type": 10, "prefix": 10}

_DELIMITERS = {"LET", "TYPE", "USE", "IF", "FUN", "FUNCTION", "MATCH", "TRY", "WHILE", "FOR", "DONE", "BEGIN", "END"}
_DELIMITERS |= {"EXCEPTION", "MODULE", "STRUCT", "LPAR", "RPAR", "LSQB", "RSQB", "LBRACE", "RBRACE"}
_DELIMITERS |= {"OPEN_ARRAY", "CLOSE_ARRAY"}

# The rules whose parts are just the fields of a node, and those whose parts are its items.
_OF_PARTS: dict[str, Callable[..., s.Node]] = {
    "if": s.If,
    "while": s.While,
    "comprehension": s.Comprehension,
    "case": s.Case,
    "annotated": s.Annotated,
    "either": s.Either,
    "alias": s.Alias,
}
_OF_ITEMS: dict[str, Callable[..., s.Node]] = {"tuple": s.Tuple, "list": s.List, "array": s.Array, "types": s.TypeGroup}


def build(tree: Any, at: At, depth: int = 0) -> Any:
    """The syntax of one of Lark's trees. A node reaches from the first of its children to the last."""
    if (depth := depth + _NESTING.get(tree.data, 1)) > DEEPEST_NESTING:
        token: Any = next(c for part in tree.iter_subtrees_topdown() for c in part.children if isinstance(c, Token))
        raise Error("syntax", "this is nested too deep", at(token.start_pos, token.end_pos), "name the inner parts")
    parts, spans = [], []
    for child in tree.children:
        part = build(child, at, depth) if isinstance(child, Tree) else child and _leaf(child, at)
        if isinstance(part, Span):
            spans.append(part)
        else:
            parts.append(part)
            if isinstance(part, s.Node):
                spans.append(part.span)
    return _node(str(tree.data), parts, spans[0].to(spans[-1]) if spans else NOWHERE)


def _leaf(token: Any, at: At) -> s.Term | Span:
    """A literal or a name. Of a token that only starts or ends a phrase, just the place is kept."""
    span = at(token.start_pos, token.end_pos)
    match token.type:
        case "INT":
            # The smallest int has no positive twin, so this is read negated. Inference checks the rest of the range.
            if (negated := read_int(f"-{token}")) is None:
                raise too_large_int(span)
            return s.Literal(-negated, span=span)
        case "FLOAT":
            if len(token) > LONGEST_FLOAT:
                raise Error("syntax", f"this float has more than {LONGEST_FLOAT:,} digits", span)
            return s.Literal(float(token.replace("_", "")), span=span)
        case "STRING" if token[0] == "{":
            return s.Literal(token[token.index("|") + 1 : token.rindex("|")], span=span)
        case "STRING" | "CHAR":
            try:
                text = unquote(token, 128 if token.type == "STRING" else 256)
            except Fault as fault:
                raise Error("syntax", str(fault), span) from None
            if token.type == "CHAR" and len(text) != 1:
                raise Error("syntax", "this is not one character", span)
            return s.Literal(text, span=span) if token.type == "STRING" else s.Char(ord(text), ord(text), span=span)
        case "TRUE" | "FALSE":
            return s.Literal(token == "true", span=span)
        case "UNDERSCORE":
            return s.Wildcard(span=span)
    return span if token.type in _DELIMITERS else s.Name(str(token), span=span)


def _node(rule: str, parts: list[Any], span: Span) -> Any:
    """What a rule of the grammar makes of its parts."""
    if rule in _OF_PARTS:
        return _OF_PARTS[rule](*parts, span=span)
    if rule in _OF_ITEMS:
        return _OF_ITEMS[rule](tuple(parts), span=span)
    match rule, parts:
        case "infix", [left, operator, right]:
            return s.Apply(operator, (left, right), span=span)
        case "apply", [s.Construct(name, None), argument, *more]:
            if more:
                hint = f"several values go in a tuple: `{name} (a, b)`"
                raise Error("syntax", "a constructor takes one argument", span, hint)
            return s.Construct(name, argument, span=span)
        case "apply" | "prefix", [function, *arguments]:
            return s.Apply(function, tuple(arguments), span=span)
        case "group", [term]:
            return evolve(term, span=span)
        case "unit", []:
            return s.Literal(None, span=span)
        case "construct", [name, *argument]:
            return s.Construct(name.name, *argument, span=span)
        case "cons", [head, tail]:
            return s.Construct("::", s.Tuple((head, tail), span=span), span=span)
        case "sign" | "negative", [sign, operand]:
            return _signed(sign, operand, span)
        case "range", [first, last]:
            return s.Char(*sorted([first.first, last.first]), span=span)
        case "index", [s.Construct(path, None) as module, body] if _is_bare(module):
            return s.Local(s.Open(path, span=module.span), body, span=span)
        case "character", [s.Construct(path, None) as module, body]:
            statements, last = s.flatten_block(s.Block((), body))
            return s.Local(s.Open(path, span=module.span), s.List(cast(Any, (*statements, last)), span=span), span=span)
        case "qualified_operator", [module, operator]:
            if not isinstance(module, s.Construct):
                raise Error("syntax", "expected an expression, but found an operator", operator.span)
            return s.Name(f"{module.name}.{operator.name}", span=span)
        case "index" | "character", [subject, index]:
            return s.Apply(s.Name(".()" if rule == "index" else "String.get", span=span), (subject, index), span=span)
        case "field", [record, label]:
            return s.Field(record, label.name, span=span)
        case "store", [s.Apply(s.Name(".()"), arguments) as place, _, value]:
            return s.Apply(s.Name(".()<-", span=place.span), (*arguments, value), span=span)
        case "store", [s.Field(record, label, None), _, value]:
            return s.Field(record, label, value, span=span)
        case "store", [s.Apply(s.Name("String.get")), arrow, _]:
            raise Error("syntax", "a string cannot change", arrow.span, "use a `Buffer`, or an array of characters")
        case "store", [_, arrow, _]:
            hint = "a ref is written with `:=`, and `a < -b` needs its space"
            raise Error("syntax", "`<-` writes an item or a field: `a.(i) <- v`, `r.x <- v`", arrow.span, hint)
        case "entry", [label, item]:
            return label.name, item or s.Name(label.name.rpartition(".")[2], span=label.span)
        case "record" | "update", [*entries]:
            base = entries.pop(0) if rule == "update" else None
            labels, items = zip(*[entry for entry in entries if isinstance(entry, tuple)], strict=True)
            return s.Record(labels, items, base, isinstance(entries[-1], s.Wildcard), span=span)
        case "sequence", [statement, rest]:
            return s.Block((statement,), rest, span=span)
        case "local", [declaration, body]:
            return s.Local(declaration, body, span=span)
        case "bind", [operator, first, *more, body]:
            pattern, value = first.pattern, first.value
            for joiner, binding in zip(more[::2], more[1::2], strict=True):
                pattern = s.Tuple((pattern, binding.pattern), span=pattern.span.to(binding.pattern.span))
                value = s.Apply(joiner, (value, binding.value), span=value.span.to(binding.span))
            return s.Apply(operator, (value, s.Lambda((pattern,), body, span=span)), span=span)
        case "function", [*parameters, annotation, body]:
            return s.Lambda(tuple(parameters), _annotated(body, annotation), span=span)
        case "function_cases", [*cases]:
            return s.Match(None, tuple(cases), span=span)
        case "handler", [case]:
            return s.Match(None, (), (case,), span=span)
        case "handler", [pattern, s.Match(handlers=(case,))]:
            either = s.Either(pattern, case.pattern, span=pattern.span.to(case.pattern.span))
            return s.Match(None, (), (evolve(case, pattern=either, span=span),), span=span)
        case "match", [scrutinee, *arms]:
            if not (cases := [arm for arm in arms if isinstance(arm, s.Case)]):
                raise Error("syntax", "this `match` has no case for a value", span, "write `try … with`")
            handlers = tuple([arm.handlers[0] for arm in arms if isinstance(arm, s.Match)])
            return s.Match(scrutinee, tuple(cases), handlers, span=span)
        case "try", [body, *handlers]:
            return s.Match(body, (), tuple(handlers), span=span)
        case "for", [index, first, way, last, state, start, body]:
            return s.For(index, first, last, 1 if way.name == "to" else -1, body, state, start, span=span)
        case "loop_index", [index]:
            if not isinstance(index, s.Name | s.Wildcard):
                raise Error("syntax", "the index of a loop is a name or `_`", span)
            return index
        case "definition", [recursive, *bindings]:
            return s.Let(tuple(bindings), recursive is not None, span=span)
        case "value_binding", [pattern, annotation, value]:
            return s.Binding(_annotated(pattern, annotation), value, span=span)
        case "function_binding", [name, *parameters, annotation, body]:
            return s.Binding(name, s.Lambda(tuple(parameters), _annotated(body, annotation), span=span), span=span)
    return _declaration(rule, parts, span)


def _declaration(rule: str, parts: list[Any], span: Span) -> Any:
    """The same for the rules of types and modules."""
    match rule, parts:
        case "use", [path]:
            return s.Use(path.value, span=span)
        case "exception", [constructor]:
            return s.Exceptions((constructor,), span=span)
        case "open", [keyword, *_, path]:
            return s.Open(path.name, keyword.name == "include", span=span)
        case "module", [name, body]:
            if "." in name.name:
                raise Error("syntax", "the name of a new module has no dot", name.span, "nest one `module` in another")
            for use in [item for item in body if isinstance(item, s.Use)] if isinstance(body, tuple) else ():
                raise Error("syntax", "`#use` cannot stand inside a module", use.span)
            return s.Module(name.name, body if isinstance(body, tuple) else body.name, span=span)
        case "type_definition", [*parameters, name, body]:
            inline, names = type(body) is tuple, tuple([each.name for each in parameters])
            body = (body,) if isinstance(body, Constructor) else body
            return s.TypeDefinition(name.name, names, body, inline, span=name.span)
        case "label", [mutable, name, type_]:
            return name.name, type_, mutable
        case "labelled", [*fields]:
            labels, types, _ = zip(*fields, strict=True)
            return Constructor("", types, NOWHERE, labels, frozenset(label for label, _, mutable in fields if mutable))
        case "constructor", [name]:
            return Constructor(name.name)
        case "constructor", [name, Constructor() as labelled]:
            return evolve(labelled, name=name.name)
        case "constructor", [name, argument]:
            return Constructor(name.name, argument.arguments if argument.name == "*" else (argument,))
        case "named_type", [*arguments, name]:
            return Type(name.name, tuple(arguments))
        case "any_type", []:
            return Type("_")
        case "for_all", [*_, type_]:
            return type_
        case "arrow_type" | "product_type", [*arguments]:
            return Type("->" if rule == "arrow_type" else "*", tuple(arguments))
    assert rule in ("program", "structure", "constructors"), rule
    return tuple(parts)


def _signed(sign: s.Name, operand: s.Term, span: Span) -> s.Term:
    """A minus binds tighter than `lsl` and a user's operators of that class, but looser than `**`."""
    match operand:
        case _ if sign.name not in ("-", "-.", "+", "+."):
            raise Error("syntax", f"expected an expression, but found `{sign.name}`", sign.span)
        case _ if sign.name[0] == "+":
            return operand
        case s.Literal(int(number) | float(number)) if type(number) is not bool and number >= 0:
            return s.Literal(-float(number) if sign.name == "-." else -number, span=span)
        case s.Apply(s.Name(name) as operator, (left, right)) if name != "**" and operator_class(name) == "POWER":
            if left.span.start == operand.span.start:
                return s.Apply(operator, (_signed(sign, left, span.to(left.span)), right), span=span)
    return s.Apply(s.Name(f"~{sign.name}", span=sign.span), (operand,), span=span)


def _is_bare(constructor: s.Construct) -> bool:
    return constructor.span.end - constructor.span.start == len(constructor.name)


def _annotated(term: s.Term, annotation: Type | None) -> s.Term:
    return s.Annotated(term, annotation, span=term.span) if annotation else term
