"""A plugin's primitive is checked when it is loaded, so that its faults do not pose as the program's."""

from collections.abc import Sequence
from typing import Any

from attrs import evolve

from nablam.driver import Misuse, explain
from nablam.lang.diagnostics import Error, Fault, Source
from nablam.lang.infer.typed import check_source
from nablam.lang.library import PRELUDE, contents
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT
from nablam.lang.names import RESERVED
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES, Effect, Primitive, with_primitives
from nablam.lang.primitives.recurrences import formula
from nablam.lang.types import BOOL, FLOAT, INT, STRING, uncurry

_IN_PYTHON = {FLOAT: float, INT: int, BOOL: bool, STRING: str}


def checked_primitive(file: str, row: Primitive, earlier: Sequence[Primitive]) -> Primitive:
    """The row, with a `run` whose exceptions are runtime errors. Its slopes may use itself and the `earlier` ones."""
    with with_primitives(earlier):
        try:
            fault = _fault_of(row)
        except Error as error:
            fault = f"`{error.span.source.text}`: {error.message}"
    if fault:
        raise Misuse(f"{file}: the primitive `{row.name}`: {fault}")
    run, result = row.run, _IN_PYTHON[uncurry(row.type)[1]]

    def guarded(*operands: Any) -> Any:
        try:
            value = run(*operands) if run else None
        except Fault:
            raise
        except Exception as failure:
            raise Fault(f"`{row.name}` failed: {explain(failure, [file])}") from None
        if not isinstance(value, (int, float) if result is float else result):
            raise Fault(f"`{row.name}` gave a {type(value).__name__}, not a {result.__name__}")
        if isinstance(value, int) and result is int and not SMALLEST_INT <= value <= LARGEST_INT:
            raise Fault(f"`{row.name}` gave an int of more than 64 bits")
        return result(value)

    return evolve(row, run=guarded)


def _fault_of(row: Primitive) -> str | None:
    if not (isinstance(row.name, str) and row.name.isidentifier() and row.name[0].islower()):
        return "a name is one word that starts with a small letter"
    if row.name in (*RESERVED, *PRIMITIVES, *contents(PRELUDE).definitions):
        return "Nablam has that name already"
    operands, result = uncurry(row.type)
    if not operands or not {*operands, result} <= _IN_PYTHON.keys():
        return "its signature must be a function of floats, ints, bools or strings"
    if not callable(row.run):
        return "`run` must be the function that computes it"
    if row.effect not in (Effect.PURE, Effect.FAILS):
        return "its effect must be PURE or FAILS"
    if isinstance(row.partials, str):
        return f"`partials` is a tuple, such as ({row.partials!r},)"
    if not row.partials and not (result == FLOAT and FLOAT in operands):
        return None
    if {*operands, result} != {FLOAT} or len(operands) > 2:
        return "one that makes a float of a float has a slope, and so must take one or two floats and nothing else"
    if len(row.partials) != len(operands):
        return '`partials` needs a slope for each operand; that of a step function is "0.0"'
    with with_primitives([row]):
        return next(filter(None, [_fault_of_slope(row, text) for text in row.partials]), None)


def _fault_of_slope(row: Primitive, text: str) -> str | None:
    known = (*row.operands, "y")
    for node in s.descendants(formula(text)):
        match node:
            case s.Name(name) if name not in known and name not in PRIMITIVES:
                return f"the slope `{text}` uses `{name}`, but may use only {', '.join(known)} and primitives"
            case s.Literal(float()) | s.Name() | s.Apply(s.Name()) | s.If(_, _, s.Node()):
                pass
            case _:
                return f"the slope `{text}` may have only floats such as 2.0, primitives and `if … then … else`"
    parameters = " ".join(f"({name} : float)" for name in known)
    check_source(Source("<slope>", f"fun {parameters} : float -> {text}"))
    return None
