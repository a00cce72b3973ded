"""What a failed unification means, in plain words."""

from nablam.lang import syntax as s
from nablam.lang.diagnostics import Error
from nablam.lang.types import FLOAT, INT, Type
from nablam.lang.unify import LARGEST_TYPE, Solver

_OPERATIONS = {".()": "indexing", ".()<-": "`<-`", "~-": "`-`", "~-.": "`-.`"}


def subject(function: s.Term) -> str:
    """How a message names the function of an application."""
    return _OPERATIONS.get(function.name, f"`{function.name}`") if isinstance(function, s.Name) else "the function"


def describe(type_: Type) -> str:
    """A readable type with its article: `an int`, `a float list`, `a number`."""
    if type_.is_variable:
        return "a number" if type_.name.startswith("'num") else "any value"
    text = str(type_)
    text = text if len(text) < 300 else f"{text[:300]}…"
    if type_.name in ("->", "*"):
        return f"a {'function' if type_.name == '->' else 'tuple'} `{text}`"
    return f"{'an' if text[0] in 'aeio' else 'a'} {text}"


def mismatch(solver: Solver, reason: str, node: s.Node, found: Type, expected: Type, why: str) -> Error:
    """`why` says who expects the type, and ends in a verb: "`scale` takes"."""
    if reason == "large":
        return Error("type", f"this type has more than {LARGEST_TYPE:,} parts", node.span)
    expected, found = solver.readable(expected, found)
    if reason == "infinite":
        return Error("type", f"this would have a type that contains itself: `{expected}` = `{found}`", node.span)
    if reason == "data":
        culprit = expected if found.is_variable else found
        hint = "data has no function and no ref inside"
        return Error("type", f"{why} data, but this is {describe(culprit)}", node.span, hint)
    conversion = {(FLOAT, INT): "float", (INT, FLOAT): "truncate"}.get((expected, found))
    hint = f"convert it with `{conversion}`" if conversion else ""
    return Error("type", f"{why} {describe(expected)}, but this is {describe(found)}", node.span, hint)
