"""What can be seen in the syntax of one Python function: whose each name is, which are still needed after a
statement, and which a closure must share. Syntax that is never translated is refused here."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import Any

from nablam.frontends.subset.kinds import Refused

Inner = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp
Loop = ast.For | ast.While
_NEVER = (
    ast.AsyncFunctionDef | ast.ClassDef | ast.Delete | ast.AsyncFor | ast.AsyncWith | ast.Match | ast.TryStar
    | ast.Global | ast.NamedExpr | ast.Set | ast.SetComp | ast.Await | ast.Yield | ast.YieldFrom
)  # fmt: skip


def outside(node: Any) -> Refused:
    text = ast.unparse(node)
    noun = text.split()[0].rstrip(":") if isinstance(node, ast.stmt) else text
    return Refused(f"`{noun}` is outside the subset of Python that Nablam translates", node=node)


def check_syntax(function: ast.FunctionDef) -> None:
    for node in [function, *[inner for statement in function.body for inner in ast.walk(statement)]]:
        if isinstance(node, _NEVER):
            raise outside(node)
        if isinstance(node, ast.Try) and node.finalbody:
            raise Refused("`try` is outside the subset of Python that Nablam translates if it has `finally`", node=node)
        if isinstance(node, ast.FunctionDef) and node is not function and node.decorator_list:
            raise Refused("an inner function cannot have a decorator", node=node.decorator_list[0])


def parameters(node: Inner) -> list[ast.arg]:
    own = node.args
    return list(filter(None, [*own.posonlyargs, *own.args, own.vararg, *own.kwonlyargs, own.kwarg]))


def defaults(node: Inner) -> dict[str, ast.expr]:
    own = node.args
    pairs = [
        *zip([*own.posonlyargs, *own.args][::-1], own.defaults[::-1], strict=False),
        *zip(own.kwonlyargs, own.kw_defaults, strict=True),
    ]
    return {parameter.arg: value for parameter, value in sorted(pairs, key=lambda p: _start(p[0])) if value}


def body_of(node: Inner) -> list[ast.stmt]:
    return node.body if isinstance(node.body, list) else [ast.copy_location(ast.Return(node.body), node.body)]


def own_nodes(*roots: ast.AST) -> Iterator[ast.AST]:
    """The roots and all below them, but not what is inside a function or a comprehension."""
    for root in roots:
        yield root
        if not isinstance(root, Inner | Comprehension):
            yield from own_nodes(*ast.iter_child_nodes(root))


def has(statements: Iterable[ast.AST], *classes: type) -> bool:
    return any(isinstance(node, classes) for node in own_nodes(*statements))


def jumps(statements: Iterable[ast.AST], *classes: type) -> bool:
    """Whether there is a `break` or `continue` that belongs to the loop around the statements."""
    for node in statements:
        inner = node.orelse if isinstance(node, Loop) else [*getattr(node, "body", ()), *getattr(node, "orelse", ())]
        if isinstance(node, classes) or (not isinstance(node, Inner) and jumps(inner, *classes)):
            return True
    return False


def is_warning(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Call(ast.Name("warn") | ast.Attribute(ast.Name("warnings"), "warn"))):
            return True
    return False


def is_text(node: ast.expr) -> bool:
    """A string that is formatted."""
    match node:
        case ast.BinOp(first) | ast.Call(ast.Attribute(first, "format")):
            return is_text(first)
    return isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, str))


def definitions_at(statements: Sequence[ast.stmt]) -> list[Any]:
    """The `def`s in a row at the start, which may call each other."""
    return list(takewhile(lambda statement: isinstance(statement, ast.FunctionDef), statements))


def _stored(node: ast.AST) -> str:
    match node:
        case ast.Name(name, ast.Store()) | ast.FunctionDef(name):
            return name
        case ast.alias(name, other):
            return other or name.partition(".")[0]
    return ""


def stores(*roots: ast.AST) -> set[str]:
    return set(map(_stored, own_nodes(*roots))) - {""}


def _locals(node: Inner) -> set[str]:
    body = body_of(node)
    shared = {name for inner in own_nodes(*body) if isinstance(inner, ast.Nonlocal) for name in inner.names}
    return (stores(*body) | {parameter.arg for parameter in parameters(node)}) - shared


def free(node: Inner) -> set[str]:
    """The names that a call needs from around the function."""
    return reads(*body_of(node)) - _locals(node)


def reads(*roots: ast.AST) -> set[str]:
    names: set[str] = set()
    for node in own_nodes(*roots):
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                names.add(name)
            case ast.Nonlocal():
                names.update(node.names)
            case ast.FunctionDef() | ast.Lambda():
                names |= free(node) | reads(*defaults(node).values())
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                inner = reads(*ast.iter_child_nodes(node)) - stores(*[loop.target for loop in node.generators])
                names |= inner | reads(node.generators[0].iter)
    return names


def closures(*roots: ast.AST) -> Iterator[Inner]:
    for node in own_nodes(*roots):
        if isinstance(node, Inner):
            yield node
        elif isinstance(node, Comprehension):
            yield from closures(*ast.iter_child_nodes(node))


def _start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: Any) -> tuple[int, int]:
    return node.end_lineno, node.end_col_offset


class Scope:
    """`cells` are the variables that may be assigned after a closure has captured them. One that is `late` is made by
    its first assignment, since that comes before all else that mentions it.

    `dicts` hold a dict that nothing else can hold while its items are assigned, so that `d[k] = v` may make a new one.
    `live` has the names that may be read after each `if` and loop, and `again` those at the head of each loop.
    """

    def __init__(self, node: Inner) -> None:
        self.body, self.locals = body_of(node), _locals(node)
        self._statements = [inner for inner in own_nodes(*self.body) if isinstance(inner, ast.stmt)]
        self.dicts = {name for name in self.locals - {p.arg for p in parameters(node)} if self._is_own_dict(name)}
        self.cells = {name for inner in closures(*self.body) for name in self._shared(inner)}
        self.late = self.cells & _assigned_first(self.body) - {p.arg for p in parameters(node)}
        self.live: dict[ast.AST, set[str]] = {}
        self.again: dict[ast.AST, set[str]] = {}
        self._before(self.body, set(), set(), set())

    def assigned(self, *roots: ast.AST) -> set[str]:
        return stores(*roots) | (set(map(_changed_dict, own_nodes(*roots))) & self.dicts)

    def is_message(self, name: str) -> bool:
        """Whether only errors and warnings read it."""
        nodes = [inner for statement in self.body for inner in ast.walk(statement)]
        reports = [node for node in nodes if isinstance(node, ast.Raise) or is_warning(node)]
        reports += [node.msg for node in nodes if isinstance(node, ast.Assert) and node.msg]
        shown = {inner for node in reports for inner in ast.walk(node)}
        uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
        plain = {target for node in nodes if isinstance(node, ast.Assign) for target in node.targets}
        return name in self.locals and {*uses} <= shown | plain

    def _follows(self, statement: ast.stmt, node: ast.AST) -> bool:
        """Whether the statement may end after the node has run."""
        loops = [loop for loop in self._statements if isinstance(loop, Loop)]
        around = [loop for loop in loops if _start(loop) <= _start(node) <= _end(loop)]
        return _end(statement) >= _end(node) or any(_start(loop) <= _start(statement) for loop in around)

    def _shared(self, inner: Inner) -> set[str]:
        written = {name for node in ast.walk(inner) if isinstance(node, ast.Nonlocal) for name in node.names}
        row = next((row for row in self._rows() if inner in row), [])
        for node in self._statements:
            nests = isinstance(node, ast.If | ast.While | ast.With | ast.Try)
            if node not in row and not nests and self._follows(node, inner):
                written |= self.assigned(node.target if isinstance(node, ast.For) else node)
        return written & free(inner) & self.locals

    def _rows(self) -> Iterator[list[Any]]:
        blocks = [getattr(node, part, []) for node in self._statements for part in ("body", "orelse")]
        for statements in [self.body, *blocks]:
            yield from (definitions_at(statements[index:]) for index in range(len(statements)))

    def _is_own_dict(self, name: str) -> bool:
        changes = [node for node in self._statements if isinstance(node, ast.Assign | ast.AugAssign)]
        changes = [node for node in changes if name in map(_changed_dict, own_nodes(node))]
        if not changes:
            return False
        harmless: set[ast.AST] = set()
        for node in [inner for statement in self.body for inner in ast.walk(statement)]:
            match node:
                case ast.Subscript(whole) | ast.Attribute(whole) | ast.Compare(_, [ast.In() | ast.NotIn()], [whole]):
                    harmless.add(whole)
                case ast.Assign([target], ast.Dict() | ast.DictComp() | ast.Call(ast.Name("dict"))):
                    harmless.add(target)
                case ast.Assign([target], ast.Call(ast.Attribute(_, "copy"))) | ast.AnnAssign(target, _, ast.Dict()):
                    harmless.add(target)
        uses = [n for statement in self.body for n in ast.walk(statement) if isinstance(n, ast.Name) and n.id == name]
        return all(
            use in harmless or (isinstance(use.ctx, ast.Load) and not any(self._follows(c, use) for c in changes))
            for use in uses
        )

    def _before(self, statements: Sequence[ast.stmt], live: set[str], broken: set[str], again: set[str]) -> set[str]:
        for node in reversed(statements):
            match node:
                case ast.Return() | ast.Raise():
                    live = reads(node)
                case ast.Break() | ast.Continue():
                    live = broken if isinstance(node, ast.Break) else again
                case ast.If(test, body, orelse):
                    self.live[node] = live
                    live = reads(test).union(*[self._before(part, live, broken, again) for part in (body, orelse)])
                case ast.With(items, body):
                    live = reads(*items) | self._before(body, live, broken, again)
                case ast.Try(body, _, orelse):
                    live = self._before([*body, *orelse], live, broken, again)
                case ast.For() | ast.While():
                    ended = self._before(node.orelse, live, broken, again)
                    self.live[node] = live | ended
                    test, own = (node.iter, stores(node.target)) if isinstance(node, ast.For) else (node.test, set())
                    head = reads(test) if isinstance(node, ast.While) else reads(node.target)
                    head |= set() if isinstance(test, ast.Constant) and test.value else ended
                    while not (found := self._before(node.body, head, live, head) - own) <= head:
                        head = head | found
                    self.again[node], live = head, head | reads(test)
                case ast.AnnAssign(value=None):
                    pass
                case _:
                    live = (live - stores(node)) | reads(node)
        return live


def _assigned_first(statements: Sequence[ast.stmt]) -> set[str]:
    found, seen = set[str](), set[str]()
    for node in statements:
        seen |= reads(node)
        found |= stores(node) - seen if isinstance(node, ast.Assign) else set()
        seen |= stores(node)
    return found


def _changed_dict(node: ast.AST) -> str:
    match node:
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            return name
    return ""


@lru_cache(maxsize=256)
def scope_of(node: Inner) -> Scope:
    return Scope(node)
