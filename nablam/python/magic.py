"""The cell `%%nablam` of IPython."""

# IPython has few annotations.
# mypy: disable-error-code="no-untyped-call, untyped-decorator"

from collections.abc import Sequence
from typing import Any

from nablam.driver.backends import BACKENDS
from nablam.lang.diagnostics import Error, Source, Span
from nablam.lang.parse import syntax as s
from nablam.lang.parse.sources import parse_with_uses
from nablam.passes.ad import STRATEGIES
from nablam.python.calling import Settings, room
from nablam.python.entry import Callee
from nablam.python.modules import Defined, Module, warn

try:
    from IPython.core.magic import Magics, cell_magic, magics_class
    from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
except ModuleNotFoundError as missing:
    raise ImportError("`%%nablam` needs the extra `ipython`: pip install 'nablam[ipython]'") from missing


@magics_class
class Cells(Magics):
    items: Sequence[s.Item] = ()  # Of the cells that have run without an error.

    @magic_arguments()
    @argument("name", nargs="?", help="Give this name to the module, and define no other.")
    @argument("--backend", choices=BACKENDS, default="interp")
    @argument("--ad", choices=STRATEGIES, default="auto")
    @argument("--fast-math", action="store_true")
    @cell_magic
    def nablam(self, line: str, cell: str) -> Any:
        """Run the cell, give the value of its last expression, and make its functions and constructors Python's."""
        options, shell = parse_argstring(self.nablam, line), self.shell
        assert shell
        try:
            source = Source(f"<cell {shell.execution_count}>", f"\n{cell}")
            with room():
                own = parse_with_uses(source)
            module = Module(source, [*self.items, *own], Settings(options.backend, options.ad, options.fast_math))
            warn(module, len(self.items))
            value = _run(module, len(self.items))
        except Error as error:
            error._render_traceback_ = str(error).splitlines  # type: ignore[attr-defined]
            raise
        self.items = module._items
        shell.push({options.name: module} if options.name else _callables(module, own))
        return value


def _run(module: Module, start: int) -> Any:
    """Run all the items from `start` on, as a file would."""
    items = list(module._items)
    last = items.pop() if len(items) > start and isinstance(items[-1], s.Term) else s.Literal(None)
    assert isinstance(last, s.Term)
    span = last.span if len(items) < len(module._items) else Span(module._source, 0, 0)
    result = s.Let((s.Binding(s.Name("it", span=span), last, span=span),), span=span)
    defined = Defined(module, Callee([*items, result], "it", kept=start))
    if defined._names:
        raise Error("type", "the last expression of a cell is a function, which has no value in Python", span)
    return defined()


def _callables(module: Module, own: Sequence[s.Item]) -> dict[str, Any]:
    patterns = [binding.pattern for item in own if isinstance(item, s.Let) for binding in item.bindings]
    names = [node.name for pattern in patterns for node in s.descendants(pattern) if isinstance(node, s.Name)]
    functions = {name: module._function(name) for name in names}
    bodies = [definition.body for item in own if isinstance(item, s.TypeGroup) for definition in item.definitions]
    constructors = [constructor.name for body in bodies if type(body) is tuple for constructor in body]
    return {name: module[name] for name in constructors} | {name: f for name, f in functions.items() if f._names}
