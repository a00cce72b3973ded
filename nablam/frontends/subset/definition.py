"""A Python function as the translator sees it: its syntax, and the values of the names that it does not bind."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from types import CellType, FunctionType, ModuleType
from typing import Any, NamedTuple

from nablam.frontends.subset.bytecode import compiles_to
from nablam.frontends.subset.variables import Refused, Variables
from nablam.lang.diagnostics import Error, Kind, Source, Span

MISSING = object()
_EDITED = "has changed since Python read it: reload its module"
Located = ast.expr | ast.stmt | ast.arg


class Place(NamedTuple):
    """What picks a function out of its file."""

    line: int
    name: str
    parameters: tuple[str, ...]


class Definition:
    def __init__(
        self,
        source: Source,
        place: Place,
        defaults: Sequence[Any],
        namespace: MutableMapping[str, Any],
        cells: Mapping[str, CellType],
    ) -> None:
        self.source, self.place, self.defaults, self.cells = source, place, defaults, cells
        self.namespace = ChainMap(namespace, vars(builtins))
        self.lines = [f"{line}\n" for line in source.text.split("\n")]
        self.node = _find(source, place)
        self.parameters = [*self.node.args.posonlyargs, *self.node.args.args]
        try:
            self.variables = Variables(self.node)
        except Refused as refusal:
            raise self.error("syntax", refusal, self.node) from None

    def lookup(self, path: Sequence[str]) -> Any:
        """The present value of a name such as `math.pi`, or `MISSING`."""
        value = MISSING
        if path[0] in self.cells:
            with suppress(ValueError):  # The cell is still empty.
                value = self.cells[path[0]].cell_contents
        else:
            value = self.namespace.get(path[0], MISSING)
        for name in path[1:]:
            value = getattr(value, name, MISSING) if isinstance(value, ModuleType) else MISSING
        return value

    def span(self, node: Located) -> Span:
        def offset(line: int, column: int) -> int:
            return sum(map(len, self.lines[: line - 1])) + len(self.lines[line - 1].encode()[:column].decode())

        start = offset(node.lineno, node.col_offset)
        return Span(self.source, start, offset(node.end_lineno or node.lineno, node.end_col_offset or 0))

    def error(self, kind: Kind, refusal: Refused, node: Located) -> Error:
        return Error(kind, refusal.message, self.span(refusal.node or node), refusal.hint)


class Target(NamedTuple):
    """A definition, and the derivatives to take of it, innermost first."""

    definition: Definition
    derivatives: tuple[str, ...] = ()


def read_function(function: Callable[..., Any]) -> Definition:
    if not isinstance(function, FunctionType):
        raise TypeError(f"only a function that is written in Python can be translated, not {function!r}")
    code = function.__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    arguments = inspect.getargs(code).args[: code.co_argcount]
    place = Place(code.co_firstlineno, code.co_name, tuple(arguments))
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    source = Source(code.co_filename, text)
    _find(source, place)
    if not compiles_to(text, code):
        raise TypeError(f"the source of `{place.name}` at {source.name}:{place.line} {_EDITED}")
    return Definition(source, place, function.__defaults__ or (), function.__globals__, cells)


def _find(source: Source, place: Place) -> ast.FunctionDef:
    found: list[Any] = []
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(source.text)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
                parameters = tuple([argument.arg for argument in [*node.args.posonlyargs, *node.args.args]])
                found += [node] * ((line, getattr(node, "name", "<lambda>"), parameters) == place)
    if len(found) != 1:
        why = "its line has other lambdas like it" if found else "it must be in a file or in a cell of IPython"
        why = f"the file {_EDITED}" if source.text and not found else why
        raise TypeError(f"cannot find the source of `{place.name}` at {source.name}:{place.line}: {why}")
    node = found[0]
    if isinstance(node, ast.Lambda):
        body = ast.copy_location(ast.Return(node.body), node.body)
        node = ast.copy_location(ast.FunctionDef("anonymous", node.args, [body], []), node)
    result: ast.FunctionDef = node
    return result
