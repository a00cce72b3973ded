"""The variables of a Python function, and the refusal of syntax outside the subset.

The assignments that can reach one use make one variable. So `x = 1; f(x); x = [2.0]` has two, each with its own type.
"""

import ast
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from attrs import define, field

Position = tuple[int, int]


class Refused(Exception):
    """Python that has no faithful translation. Without a `node`, the place is that of whoever catches this."""

    def __init__(self, message: str, hint: str = "", node: Any = None) -> None:
        self.message, self.hint, self.node = message, hint, node


_PLAIN_EXPRESSIONS = (
    ast.BinOp | ast.BoolOp | ast.UnaryOp | ast.Compare | ast.IfExp | ast.Call | ast.Constant | ast.Attribute
    | ast.Subscript | ast.Tuple | ast.List | ast.Load | ast.Store | ast.boolop | ast.Not | ast.UAdd | ast.USub
    | ast.Add | ast.Sub | ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow
    | ast.Eq | ast.NotEq | ast.Lt | ast.LtE | ast.Gt | ast.GtE
)  # fmt: skip
_NOUNS: dict[type, str] = {
    ast.keyword: "a keyword argument",
    ast.Slice: "a slice",
    ast.Starred: "unpacking with `*`",
    ast.NamedExpr: "`:=`",
    ast.JoinedStr: "a string",
}


def _outside(node: ast.AST, around: ast.AST | None = None) -> Refused:
    located = node if hasattr(node, "lineno") else around or node
    text = ast.unparse(located)
    own = f"`{text.split()[0].rstrip(':')}`" if isinstance(node, ast.stmt) else f"`{text}`"
    noun = _NOUNS.get(type(node), own if located is node else f"the operator in {own}")
    return Refused(f"{noun} is outside the subset of Python that Nablam translates", node=located)


@define(eq=False)
class Variable:
    """Unless it is `mutable`, it is a `let`. Else it is a ref, made at `first`, or with none at the top of `owner`."""

    name: str
    owner: ast.AST
    mutable: bool = False
    first: ast.AST | None = None


@define(eq=False)
class _Scope:
    """`frame` is the function whose calls run this scope: a comprehension has that of the scope around it."""

    node: ast.AST
    names: set[str]
    outer: "_Scope | None"
    frame: ast.AST
    loops: list[tuple[list["_State"], list["_State"]]] = field(factory=list)  # The states at `break` and `continue`.


_Key = tuple[ast.AST, str]  # A scope's node, and a name.
_State = dict[_Key, frozenset[ast.AST | None]]  # The assignments that reach a point. None stands for no assignment.


def _start(node: Any) -> Position:
    return node.lineno, node.col_offset


def _end(node: Any) -> Position:
    return node.end_lineno, node.end_col_offset


def own_statements(statements: Sequence[ast.stmt], loops: bool = True) -> Iterator[ast.stmt]:
    """The statements and those nested in them, but not in functions, nor in loops if `loops` is false."""
    for statement in statements:
        yield statement
        if isinstance(statement, ast.If) or (loops and isinstance(statement, ast.For | ast.While)):
            yield from own_statements([*statement.body, *statement.orelse], loops)


def falls_through(statements: Sequence[ast.stmt]) -> bool:
    """Whether control may reach the end of the statements."""
    for statement in statements:
        match statement:
            case ast.Return() | ast.Break() | ast.Continue():
                return False
            case ast.If(_, body, orelse) if not (falls_through(body) or falls_through(orelse)):
                return False
            case ast.While(ast.Constant(value), body) if value:
                if not any(isinstance(inner, ast.Break) for inner in own_statements(body, loops=False)):
                    return False
    return True


def definitions_at(statements: Sequence[ast.stmt]) -> list[Any]:
    """The `def`s in a row at the start, which may call each other."""
    return list(takewhile(lambda statement: isinstance(statement, ast.FunctionDef), statements))


def _stored(target: ast.AST) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return {name for item in target.elts for name in _stored(item)}
    return {target.id} if isinstance(target, ast.Name) else set()


def _locals(body: Sequence[ast.stmt]) -> set[str]:
    names, shared = set[str](), set[str]()
    for statement in own_statements(body):
        match statement:
            case ast.Nonlocal():
                shared.update(statement.names)
            case ast.FunctionDef(name):
                names.add(name)
            case ast.Assign(targets):
                names.update(*map(_stored, targets))
            case ast.AugAssign(target) | ast.AnnAssign(target) | ast.For(target):
                names |= _stored(target)
    return names - shared


def _merged(states: Sequence[_State]) -> _State:
    keys = {key for state in states for key in state}
    return {key: frozenset().union(*[state.get(key, {None}) for state in states]) for key in keys}


class Variables:
    """`of` has the variable for each name, parameter and `def`. `free` has the names that come from outside."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self.free: set[str] = set()
        self._state: _State = {}
        self._groups: dict[ast.AST, set[ast.AST]] = {}  # For each assignment or use, all those of its variable.
        self._stores: dict[ast.AST, tuple[_Key, Position, Position, bool]] = {}  # Its `let`'s reach; is it in a loop?
        self._captured: set[_Key] = set()
        if not isinstance(function, ast.FunctionDef):
            raise _outside(function)
        self._function(function, None)
        for key in self._captured:  # A closure sees every later assignment.
            self._unite([store for store, (own, *_) in self._stores.items() if own == key])
        self.of: dict[ast.AST, Variable] = {}
        for store in sorted(self._stores, key=_start):
            if store not in self.of:
                self.of |= dict.fromkeys(self._groups[store], self._variable(store))

    def _variable(self, first: ast.AST) -> Variable:
        (owner, name), start, end, in_loop = self._stores[first]
        group = self._groups[first]
        encloses = all(start <= _start(node) <= end for node in group - {first})
        encloses &= not (in_loop and (owner, name) in self._captured)
        if encloses and len(group & self._stores.keys()) == 1:
            return Variable(name, owner)
        return Variable(name, owner, True, first if encloses and not isinstance(first, ast.FunctionDef) else None)

    def _unite(self, nodes: Sequence[ast.AST]) -> None:
        group = set[ast.AST]().union(*[self._groups.get(node, {node}) for node in nodes])
        self._groups |= dict.fromkeys(group, group)

    def _key(self, name: str, scope: _Scope) -> _Key | None:
        owner: _Scope | None = scope
        while owner and name not in owner.names:
            owner = owner.outer
        if owner and owner.frame is not scope.frame:
            self._captured.add((owner.node, name))
        return (owner.node, name) if owner else None

    def _use(self, node: ast.Name, scope: _Scope) -> None:
        if not (key := self._key(node.id, scope)):
            self.free.add(node.id)
        elif None in (stores := self._state.get(key, frozenset([None]))):
            raise Refused(f"`{node.id}` may have no value here", "assign it first, on every path", node)
        else:
            self._unite([node, *filter(None, stores)])

    def _store(self, node: ast.AST, name: str, scope: _Scope, start: Position, end: Position) -> None:
        if not (key := self._key(name, scope)):
            raise Refused(f"`{name}` belongs to a function that is not translated, so it cannot be assigned", node=node)
        self._stores[node] = (key, start, end if key[0] is scope.node else start, bool(scope.loops))
        self._state[key] = frozenset([node])
        self._unite([node])

    def _target(self, node: ast.expr, scope: _Scope, start: Position, end: Position) -> None:
        match node:
            case ast.Name(name):
                self._store(node, name, scope, start, end)
            case ast.Tuple(items) | ast.List(items):
                for item in items:
                    self._target(item, scope, start, end)
            case ast.Subscript():
                self._expression(node, scope)
            case _:
                raise _outside(node)

    def _function(self, node: ast.FunctionDef | ast.Lambda, outer: _Scope | None) -> None:
        arguments = node.args
        inner = [*arguments.defaults, *getattr(node, "decorator_list", [])] if outer else []
        for extra in filter(None, [arguments.vararg, arguments.kwarg, *arguments.kwonlyargs, *inner]):
            hint = "parameters are plain and positional, and an inner function has no default or decorator"
            raise Refused(_outside(extra).message, hint, extra)
        parameters, before = [*arguments.posonlyargs, *arguments.args], dict(self._state)
        names = _locals(node.body) if isinstance(node.body, list) else set()
        scope = _Scope(node, names | {parameter.arg for parameter in parameters}, outer, node)
        for parameter in parameters:
            self._store(parameter, parameter.arg, scope, _start(node), _end(node))
        if isinstance(node.body, list):
            self._block(node.body, scope)
        else:
            self._expression(node.body, scope)
        self._state = before

    def _block(self, statements: Sequence[ast.stmt], scope: _Scope) -> None:
        for index, statement in enumerate(statements):
            if not (index and isinstance(statements[index - 1], ast.FunctionDef)):
                for function in definitions_at(statements[index:]):
                    self._store(function, function.name, scope, _start(statement), _end(statements[-1]))
            self._statement(statement, scope, _end(statements[-1]))
            if not falls_through([statement]):
                return

    def _statement(self, node: ast.stmt, scope: _Scope, end: Position) -> None:
        match node:
            case ast.Pass() | ast.Nonlocal() | ast.Return(None) | ast.AnnAssign(ast.Name(), _, None):
                pass
            case ast.Expr(value) | ast.Return(ast.expr() as value) | ast.Assert(value):
                self._expression(value, scope)
            case ast.Assign(_, value) | ast.AnnAssign(_, _, ast.expr() as value):
                self._expression(value, scope)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._target(target, scope, _end(node), end)
            case ast.AugAssign(target, operator, value):
                self._expression(ast.copy_location(ast.BinOp(target, operator, value), node), scope)
                self._target(target, scope, _end(node), end)
            case ast.FunctionDef():
                self._function(node, scope)
            case ast.Break() | ast.Continue():
                scope.loops[-1][isinstance(node, ast.Continue)].append(self._state)
            case ast.If(test, body, orelse):
                self._expression(test, scope)
                before, ends = self._state, []
                for branch in (body, orelse):
                    self._state = dict(before)
                    self._block(branch, scope)
                    ends += [self._state] * falls_through(branch)
                self._state = _merged(ends)
            case ast.For(orelse=[first, *_]) | ast.While(orelse=[first, *_]):
                raise Refused("the `else` of a loop is outside the subset of Python that Nablam translates", node=first)
            case ast.For() | ast.While():
                self._loop(node, scope)
            case _:
                raise _outside(node)

    def _loop(self, node: ast.For | ast.While, scope: _Scope) -> None:
        if isinstance(node, ast.For):
            self._expression(node.iter, scope)
        head: _State | None = None
        breaks: list[_State] = []
        while head != self._state:
            head, breaks, continues = dict(self._state), [], list[_State]()
            scope.loops.append((breaks, continues))
            if isinstance(node, ast.For):
                self._target(node.target, scope, _start(node.body[0]), _end(node))
            else:
                self._expression(node.test, scope)
            self._block(node.body, scope)
            scope.loops.pop()
            self._state = _merged([head, *continues, *[self._state] * falls_through(node.body)])
        endless = isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and node.test.value
        self._state = _merged(breaks if endless and breaks else [self._state, *breaks])

    def _expression(self, node: ast.AST, scope: _Scope, around: ast.AST | None = None) -> None:
        match node:
            case ast.Name():
                self._use(node, scope)
            case ast.Lambda():
                self._function(node, scope)
            case ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop]) if not loop.ifs:
                self._expression(loop.iter, scope)
                inner = _Scope(node, _stored(loop.target), scope, scope.frame, [([], [])])
                self._target(loop.target, inner, _start(node), _end(node))
                self._expression(item, inner)
            case ast.ListComp() | ast.GeneratorExp():
                raise Refused(_outside(node).message, "a comprehension has one `for` and no `if`", node)
            case _ if isinstance(node, _PLAIN_EXPRESSIONS):
                for child in ast.iter_child_nodes(node):
                    self._expression(child, scope, node)
            case _:
                raise _outside(node, around)
