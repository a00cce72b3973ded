"""A Python function as the translator sees it: its syntax, and the values of the names that it does not bind."""

import ast
import builtins
import inspect
import linecache
from collections import ChainMap
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from types import CellType, FunctionType
from typing import Any, NamedTuple

from nablam.frontends.derivatives import Derivative
from nablam.frontends.subset.bytecode import compiles_to
from nablam.frontends.subset.kinds import Refused
from nablam.frontends.subset.scopes import check_syntax, defaults
from nablam.lang.diagnostics import Error, Source, Span

MISSING = object()
_EDITED = "has changed since Python read it: reload its module"


class Place(NamedTuple):
    """What picks a function out of its file."""

    line: int
    name: str
    parameters: tuple[str, ...]


class Definition:
    """`values` are those of the parameters that have defaults, in their order."""

    def __init__(
        self,
        source: Source,
        place: Place,
        values: Sequence[Any],
        namespace: MutableMapping[str, Any],
        cells: Mapping[str, CellType],
    ) -> None:
        self.source, self.place, self.cells = source, place, cells
        self.namespace = ChainMap(namespace, vars(builtins))
        self.lines = [f"{line}\n" for line in source.text.split("\n")]
        self.starts = [0, *accumulate(map(len, self.lines))]
        self.node = _find(source, place)
        self.defaults = dict(zip(defaults(self.node), values, strict=False))
        try:
            check_syntax(self.node)
        except Refused as refusal:
            raise Error("syntax", refusal.message, self.span(refusal.node), refusal.hint) from None

    def lookup(self, name: str) -> Any:
        """The present value of a global or captured name, or `MISSING`. A default is under `=` and its name."""
        if name not in self.cells:
            return self.defaults[name[1:]] if name[0] == "=" else self.namespace.get(name, MISSING)
        with suppress(ValueError):  # The cell is still empty.
            return self.cells[name].cell_contents
        return MISSING

    def span(self, node: Any) -> Span:
        def offset(line: int, column: int) -> int:
            return self.starts[line - 1] + len(self.lines[line - 1].encode()[:column].decode())

        return Span(self.source, offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset))


class Target(NamedTuple):
    """A definition, and the derivatives to take of it, innermost first. `bound` has a method's object."""

    definition: Definition
    derivatives: tuple[Derivative, ...] = ()
    bound: tuple[Any, ...] = ()


def fetch(holder: Any, name: str) -> Any:
    """What a name means now to a definition, or as an attribute of any other object."""
    return holder.lookup(name) if isinstance(holder, Definition) else getattr(holder, name, MISSING)


def read_function(function: Callable[..., Any]) -> Definition:
    if not isinstance(function, FunctionType):
        raise TypeError(f"only a function that is written in Python can be translated, not {function!r}")
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = Source(code.co_filename, "".join(linecache.getlines(code.co_filename, function.__globals__)))
    place = Place(code.co_firstlineno, code.co_name, tuple(inspect.getargs(code).args[: code.co_argcount]))
    node = _find(source, place)
    if not compiles_to(source.text, code):
        raise TypeError(f"the source of `{place.name}` at {source.name}:{place.line} {_EDITED}")
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    named = function.__kwdefaults__ or {}
    values = [*(function.__defaults__ or ()), *[named[name] for name in defaults(node) if name in named]]
    return Definition(source, place, values, function.__globals__, cells)


@lru_cache(maxsize=16)
def _functions(text: str) -> list[tuple[Place, Any]]:
    found = []
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
                line = min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])
                parameters = tuple([argument.arg for argument in [*node.args.posonlyargs, *node.args.args]])
                found.append((Place(line, getattr(node, "name", "<lambda>"), parameters), node))
    return found


def _find(source: Source, place: Place) -> ast.FunctionDef:
    found = [node for own, node in _functions(source.text) if own == place]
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
