"""What a failure of inference means, in plain words, and the slip that probably caused it."""

import re
from collections.abc import Iterable

from nablam.lang.diagnostics import Error, Span
from nablam.lang.infer.unify import LARGEST_TYPE, Kind, Mismatch, Solver
from nablam.lang.parse import syntax as s
from nablam.lang.parse.errors import HABITS, left_out
from nablam.lang.types import CHAR, FLOAT, INT, STRING, UNIT, Type, uncurry

_OPERATIONS = {".()": "indexing", ".()<-": "`<-`", "~-": "`-`", "~-.": "`-.`"}
_EVERYDAY = ("Array.", "List.", "String.")  # These come first among guesses.
_CONVERSIONS = {
    (FLOAT, INT): "convert it with `float`",
    (INT, FLOAT): "convert it with `truncate`",
    (STRING, CHAR): "a string has double quotes, and `String.make 1` makes one of a character",
    (CHAR, STRING): "a character has single quotes",
    (STRING, INT): "convert it with `show`",
    (STRING, FLOAT): "convert it with `show`",
}


class Unbound(Error):
    """A name of a value, a constructor or a type that nothing defines."""

    def __init__(self, message: str, name: str, span: Span, known: Iterable[str]) -> None:
        close = " or ".join(f"`{other}`" for other in _closest(name, sorted(known))[:3])
        self.name, self.spelling = name, f"did you mean {close}?" if close else ""
        habit = next((hint for pattern, hint in HABITS.items() if re.fullmatch(pattern, name)), self.spelling)
        message, hint = left_out(name) or (message, habit)
        super().__init__("type", message, span, hint)

    def advise(self, hint: str) -> None:
        """Any other explanation is better than a guess at the spelling."""
        self.hint = hint if self.hint == self.spelling else self.hint


def _closest(name: str, known: list[str]) -> list[str]:
    """Names are compared after the dot, as `Array.` would make any two look alike. The same prefix wins a tie."""
    from difflib import get_close_matches

    prefix, _, stem = name[:80].lower().rpartition(".")
    stems = {other: other.lower().rpartition(".")[2] for other in known}
    near = {stem for other, stem in stems.items() if prefix or "." not in other or other.startswith(_EVERYDAY)}
    best = [stem] if stem in stems.values() else get_close_matches(stem, near, 1, 0.75)
    close = sorted(
        (other for other in known if stems[other] in best), key=lambda other: other.startswith(_EVERYDAY), reverse=True
    )
    return [other for other in close if other.lower().rpartition(".")[0] == prefix] or close


def subject(function: s.Term) -> str:
    """How a message names the function of an application."""
    return _OPERATIONS.get(function.name, f"`{function.name}`") if isinstance(function, s.Name) else "the function"


def is_infix(call: s.Apply) -> bool:
    return len(call.arguments) > 1 and call.arguments[0].span.start < call.function.span.end


def describe(type_: Type) -> str:
    """A readable type with its article: `an int`, `a float list`, `a number`."""
    if type_.is_variable:
        return "a number" if type_.name.startswith("'num") else "data"
    text = str(type_)
    text = text if len(text) < 300 else f"{text[:300]}…"
    noun = {"->": "function", "*": "tuple"}.get(type_.name, type_.name)
    if type_.arguments and all(re.fullmatch(r"'[a-z]", argument.name) for argument in type_.arguments):
        return f"a tuple of {len(type_.arguments)}" if type_.name == "*" else _with_article(noun)
    if type_.name in ("->", "*") or not text[0].isalpha():
        return f"{_with_article(noun)} `{text}`"
    return "unit" if type_ == UNIT else _with_article(text)


def _with_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"


def too_large(span: Span) -> Error:
    hint = "a type that doubles at each step needs a declared type to stand for it"
    return Error("type", f"a type here has more than {LARGEST_TYPE:,} parts", span, hint)


def mismatch(solver: Solver, failure: Mismatch, node: s.Node, found: Type, expected: Type, why: str) -> Error:
    """`why` says who expects the type, and ends in a verb: "`scale` takes"."""
    if failure.reason == "large":
        return too_large(node.span)
    expected, found = solver.readable(expected, found)
    if failure.reason == "infinite":
        message = f"{why} `{expected}`, but this is `{found}`, and a type cannot contain itself"
        return Error("type", message, node.span, "look for a missing or extra argument, or `::` with its sides swapped")
    if failure.reason == "input":
        message = "the input of a derivative may hold data and functions, but here it holds a ref"
        hint = "differentiate with respect to the floats in it, and build it inside the function"
        return Error("type", message, node.span, hint)
    if failure.reason == "data":
        culprit = expected if found.is_variable else found
        return not_data(f"{why} data, but this is {describe(culprit)}", node.span, closure=culprit.name == "->")
    hint = _CONVERSIONS.get((expected, found), "")
    if (expected.name, found) == ("format", STRING):
        return Error(
            "type", f"{why} a format, but this is a string", node.span, 'a format is a literal, such as `"%s"`'
        )
    if found.name == "ref" != expected.name:
        hint = "read a ref with `!`"
    elif expected.name == "ref" != found.name:
        hint = "only a ref can change: make one with `let r = ref …`"
    elif found.name == "->" != expected.name and isinstance(node, s.Name | s.Apply):
        count = len(uncurry(found)[0])
        hint = f"it still needs {'an argument' if count == 1 else f'{count} arguments'}"
    elif found.name == "*" and why.startswith("each item"):
        hint = "items are separated by `;`, as in `[1; 2]`"
    elif {found.name, expected.name} == {"list", "array"}:
        hint = "a list is `[a; b]` and an array `[|a; b|]`; `Array.of_list` and `Array.to_list` convert"
    return Error("type", f"{why} {describe(expected)}, but this is {describe(found)}", node.span, hint)


def answers_differ(solver: Solver, own: Type, around: Type, span: Span) -> Error:
    own, around = solver.readable(own, around)
    return Error("type", f"this `shift` has the answer type `{own}`, but the `reset` around it has `{around}`", span)


def not_data(message: str, span: Span, closure: bool) -> Error:
    way_round = "; `flatten` gives the floats of a closure, and `unflatten` puts them back" * closure
    return Error("type", message, span, f"data has no function and no ref inside{way_round}")


def not_a_function(solver: Solver, call: s.Apply, function: s.Term, taken: int, result: Type) -> Error:
    """After `taken` arguments, `function` has given `result`, and there are more."""
    name = subject(function) if isinstance(function, s.Name) else "this"
    kind = solver.kinds.get(result.name, Kind.ANY)
    if taken:
        message = f"{subject(function)} takes {taken} argument{'s' * (taken > 1)}, but is given {len(call.arguments)}"
        return Error("type", message, call.span, "a call inside a call needs parentheses, as in `f (g x)`")
    message = f"{name} is {describe(solver.readable(result)[0])}, not a function, so it takes no argument"
    if kind and Kind.NUMBER not in kind:
        return not_data(f"{name} must be data here, so it cannot be a function", function.span, closure=True)
    indexed = result.name == "array" and isinstance(call.arguments[0], s.List | s.Literal)
    return Error("type", message, function.span, "an item of an array is `a.(i)`" if indexed else "")


def slip_in_call(solver: Solver, error: Error, call: s.Apply, function: s.Term, arguments: list[s.Term]) -> str:
    """A better hint for an error inside `call`, if there is one. `arguments` are those that have passed."""
    name = function.name if isinstance(function, s.Name) else "f"
    text, parameters = call.span.source.text, uncurry(solver.resolve(function.type))[0]
    failed = call.arguments[len(arguments)] if len(arguments) < len(call.arguments) else None
    if is_infix(call):
        return _slip_in_operands(solver, error, call, name, arguments) if failed and error.span == failed.span else ""
    for argument in call.arguments[: len(arguments) + 1]:
        lead = re.fullmatch(r"\n([ \t]*)", text[argument.span.start - argument.span.column : argument.span.start])
        if lead and len(lead[1]) <= _indent(call.span):
            needs = "`;` or `in`" if lead[1] else "`;;` or `let () =`"
            return f"line {argument.span.line} is read as more arguments: it may need {needs} before it"
    tuples = [a for a in call.arguments if isinstance(a, s.Tuple)]
    spread = len(call.arguments) + sum(len(a.items) - 1 for a in tuples)
    if tuples and spread <= len(parameters) and error.span in (call.span, *(a.span for a in tuples)):
        return f"arguments are separated by spaces: write `{name} x y`, not `{name}(x, y)`"
    if not arguments and _takes_gradient(solver, function) and f"{subject(function)} takes" in error.message:
        return "a gradient is of a function to one float; for other results there are `jacobian` and `vjp`"
    if (
        failed
        and error.span == failed.span
        and not isinstance(failed, s.Literal)
        and len(call.arguments) > len(parameters) > 0
    ):
        return f"a call inside a call needs parentheses, as in `{name} (g x)`"
    return ""


def _slip_in_operands(solver: Solver, error: Error, call: s.Apply, name: str, passed: list[s.Term]) -> str:
    left, right = call.arguments[:2]
    between = call.span.source.text[left.span.end : right.span.start]
    if name in ("-", "-.") and not passed and re.fullmatch(r"\s+-\.?", between) and "a function" in error.message:
        return "this is read as a subtraction: a negative argument needs parentheses, as in `f (-1.0)`"
    if name == ":=" and isinstance(left, s.Apply) and getattr(left.function, "name", "") == ".()" and not passed:
        return "an item of an array is written with `a.(i) <- v`"
    if name == ":=" and isinstance(left, s.Field) and not passed:
        return f"a mutable field is written with `r.{left.label} <- v`"
    if name == "=" and not passed and "ref" in error.message:
        return "read a ref with `!r`, and write it with `r := v`"
    if name == "^" and re.search("is an? (number|int|float)$", error.message):
        return "`^` joins strings: a power is `x ** y`, and `show` makes a string of a number"
    if name == "+" and error.message.endswith("is a string"):
        return "strings are joined with `^`"
    if passed and solver.head(passed[0].type) == INT and error.message.endswith("is a float") and name != ".()":
        return "ints and floats never mix: convert the left side with `float`, or this with `truncate`"
    return ""


def _takes_gradient(solver: Solver, function: s.Term) -> bool:
    objective = (
        solver.differentiated(function.binder.type) if isinstance(function, s.Name) and function.binder else None
    )
    return objective is not None and objective.arguments[1] == FLOAT


def _indent(span: Span) -> int:
    line = span.source.text[span.start - span.column + 1 : span.start]
    return len(line) - len(line.lstrip())
