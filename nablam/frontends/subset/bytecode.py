"""Whether a text is the source of the code that runs. Python keeps only the name of a file, which may have changed."""

import __future__

import ast
import dis
import warnings
from collections.abc import Container, Hashable, Iterator
from functools import lru_cache
from types import CodeType


def compiles_to(text: str, code: CodeType) -> bool:
    """A file is compiled whole, and a cell of IPython one statement at a time, which gives other instructions."""
    statements, skipped = _parsed(text)
    own = next((index for index, node in enumerate(statements) if code.co_firstlineno <= (node.end_lineno or 0)), 0)
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    running = _instructions(code, skipped)
    return any(
        other.co_firstlineno == code.co_firstlineno and _instructions(other, skipped) == running
        for start, stop in [(0, None), (own, own + 1)]
        for other in _compiled(text, start, stop, flags)
    )


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[list[ast.stmt], set[int]]:
    """The statements, and the lines of `assert`s, which pytest rewrites and which compute nothing."""
    whole = ast.parse(text)
    asserts = [node for node in ast.walk(whole) if isinstance(node, ast.Assert)]
    return whole.body, {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}


@lru_cache(maxsize=16)
def _compiled(text: str, start: int, stop: int | None, flags: int) -> list[CodeType]:
    with warnings.catch_warnings(action="ignore"):  # Python has given them once.
        try:
            return [*_within(compile(ast.Module(_parsed(text)[0][start:stop], []), "", "exec", flags, True))]
        except SyntaxError:
            return []


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _instructions(code: CodeType, skipped: Container[int | None]) -> set[Hashable]:
    """Each with its place in the source, which stands in for the target of a jump."""
    return {
        (
            each.opname,
            each.positions,
            "" if each.opcode in dis.hasjrel or type(each.argval) is CodeType else each.argrepr,
        )
        for part in _within(code)
        for each in dis.get_instructions(part)
        if each.opname != "EXTENDED_ARG" and each.positions and each.positions.lineno not in skipped
    }
