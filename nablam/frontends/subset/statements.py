"""Python statements. A variable is a `let`, but a ref while a loop carries it, or if a closure shares it.

What follows an `if` that may jump moves into its branches, so `return` and `continue` need no flag. A loop that is
left early has one, and keeps what it returns in a ref.
"""

import ast
import importlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from warnings import warn

import numpy as np

from nablam.frontends import terms
from nablam.frontends.subset import indexing, lists, operators, scopes
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.definition import Definition
from nablam.frontends.subset.expressions import NO_VALUE, Expressions
from nablam.frontends.subset.kinds import INT, Refused
from nablam.frontends.subset.lists import Iteration
from nablam.frontends.subset.scopes import Loop, has, jumps
from nablam.frontends.subset.writer import NEVER, NONE, Code, Dead, constant
from nablam.frontends.terms import NOTHING, call
from nablam.lang.parse import syntax as s

End = Callable[[], s.Term]


class Exits(NamedTuple):
    """What `return` makes of its value; and the refs of the loop that `break` leaves."""

    leave: Callable[[Code], s.Term]
    running: s.Term | None = None
    result: s.Term | None = None


class _Turn(NamedTuple):
    """In an unrolled loop, the statement that starts a turn."""

    mark: Hashable
    target: ast.expr | None = None
    item: Code = NONE


class _Returned(Exception):
    pass


def _nothing() -> s.Term:
    return NOTHING


def _may_jump(node: ast.If) -> bool:
    return has([node], ast.Return) or jumps([node], ast.Break, ast.Continue)


def _ends(statements: Sequence[ast.stmt]) -> int:
    """At how many places in their translation control may fall out of the statements."""
    for node in statements:
        if isinstance(node, ast.Return | ast.Raise | ast.Break | ast.Continue):
            return 0
        if isinstance(node, ast.If) and _may_jump(node):
            count = _ends(node.body) + _ends(node.orelse)
            if not count or node is statements[-1]:
                return count
    return 1


class Statements(Expressions):
    def body(self, node: scopes.Inner, variables: Mapping[str, Code], exits: Exits) -> s.Term:
        self.scope = scopes.scope_of(node)
        self.env = {**dict.fromkeys(self.scope.locals, NO_VALUE), **variables}
        for name in sorted(self.scope.cells - self.scope.late):
            self.make_cell(name, self.env[name])
        return self.block(self.scope.body, exits, lambda: exits.leave(NONE))

    def call_inline(self, definition: Definition, variables: Mapping[str, Code]) -> Code:
        """For a built-in function, which returns only where no branch has been written."""

        def leave(code: Code) -> s.Term:
            raise _Returned(code)

        try:
            with self.within(definition=definition, where=self.site(), quiet=True):
                self.body(definition.node, variables, Exits(leave))
        except _Returned as returned:
            result: Code = returned.args[0]
            return result
        raise Dead

    def block(self, statements: Sequence[Any], exits: Exits, end: End) -> s.Term:
        """`end` gives the code for where control falls out of the statements."""
        pending = [*statements][::-1]
        while pending:
            if isinstance(node := pending.pop(), _Turn):
                self.env["#turn"] = node.mark
                if node.target:
                    self.assign(node.target, node.item)
                continue
            with self.at(node):
                match node:
                    case ast.Return(value):
                        return self.hand_over(exits.leave(self.value(value) if value else NONE), exits)
                    case ast.Break():
                        assert exits.running
                        return call(":=", exits.running, s.Literal(False))
                    case ast.Continue():
                        return NOTHING
                    case ast.With(items, body):
                        self.check_managers(items)
                        pending += body[::-1]
                    case ast.Try(body, _, orelse):  # What a handler would catch is an error.
                        pending += [*body, *orelse][::-1]
                    case ast.FunctionDef():
                        row = [node, *scopes.definitions_at(pending[::-1])]
                        del pending[len(pending) + 1 - len(row) :]
                        for definition, code in zip(row, self.closures(row), strict=True):
                            self.bind(definition.name, code)
                    case ast.If(test, body, orelse):
                        if isinstance((condition := self.condition(test)).kind, k.Known):
                            pending += (body if condition.value else orelse)[::-1]
                        elif _may_jump(node):
                            return self.fork(node, condition, exits, pending[::-1], end)
                        else:
                            self.branch(node, condition, exits)
                    case ast.For() | ast.While():
                        items_ = indexing.iteration(self, self.value(node.iter)) if isinstance(node, ast.For) else None
                        if isinstance(node, ast.For) and items_ and (turns := self.unrolled(node, items_)):
                            pending += turns[::-1]
                        elif has(node.body, ast.Return) or (node.orelse and jumps(node.body, ast.Break)):
                            return self.searching_loop(node, items_, exits, pending[::-1], end)
                        else:
                            self.loop(node, items_, exits._replace(result=None))
                            pending += node.orelse[::-1]
                    case _:
                        self.simple(node)
        return end()

    def hand_over(self, term: s.Term, exits: Exits) -> s.Term:
        if not (exits.result and exits.running):
            return term
        self.emit(call(":=", exits.result, terms.option(term)))
        return call(":=", exits.running, s.Literal(False))

    def simple(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign([ast.Name(name)], value) if scopes.is_text(value) and self.scope.is_message(name):
                pass
            case ast.Expr(ast.Call(function)) if scopes.is_warning(node) and self.value(function).value is warn:
                pass
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
            case ast.Assign(targets, value):
                code = self.expression(value)
                for target in targets:
                    self.assign(target, code)
            case ast.AugAssign(ast.Subscript() as target, operator, value):
                whole, index = self.place(target)
                old, change = self.operands([value], [indexing.read(self, whole, index)])
                new = self.arithmetic(operators.in_place, operator, [old, change], value)
                if new is not old or not indexing.is_shared(whole, index):
                    self.store(target, whole, index, new)
            case ast.AugAssign(target, operator, value):
                old, change = self.operands([value], [self.value(target)])
                if (new := self.arithmetic(operators.in_place, operator, [old, change], value)) is not old:
                    self.assign(target, new)
            case ast.Assert(test):
                if (holds := self.condition(test)).value is not True:
                    self.emit(call("assert", holds.term))
            case ast.Raise(exception):
                self.emit(terms.let(NOTHING, call("failwith", s.Literal(_reason(exception)))))
                raise Dead
            case ast.Expr(value):
                self.expression(value)
            case ast.Import(names) | ast.ImportFrom(_, names, 0):
                for alias in names:
                    self.bind(alias.asname or alias.name.partition(".")[0], self.imported(node, alias))
            case ast.Pass() | ast.Nonlocal() | ast.AnnAssign():
                pass
            case _:
                raise scopes.outside(node)

    def imported(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Code:
        try:
            if isinstance(node, ast.ImportFrom):
                return self.outside(__import__(node.module or "", fromlist=[alias.name]), alias.name)
            return constant(importlib.import_module(alias.name) if alias.asname else __import__(alias.name))
        except ImportError as failure:
            raise Refused(str(failure)) from None

    def check_managers(self, items: Sequence[ast.withitem]) -> None:
        """`numpy.errstate` changes nothing here, unless it is to raise."""
        for item in items:
            own = item.context_expr
            if not (isinstance(own, ast.Call) and self.value(own.func).value is np.errstate) or item.optional_vars:
                raise Refused("`with` is translated only for `numpy.errstate`")
            if any(self.value(keyword.value).value not in ("ignore", "warn") for keyword in own.keywords):
                raise Refused("`numpy.errstate` is translated only with `ignore` and `warn`")

    # ---- Branches ----

    def changed(self, node: ast.stmt, needed: set[str]) -> list[str]:
        """The variables that `node` assigns, that are needed after it, and that are not refs."""
        names = self.scope.assigned(node) & needed & self.env.keys()
        return sorted(name for name in names if not isinstance(self.env[name].kind, k.Cell))

    def meet(self, key: Hashable, names: Sequence[str]) -> s.Term:
        """The values of the variables, for a place that another path reaches too."""
        self.kinds.widen((key, None), k.NONE)
        try:
            return terms.pack([self.arrive((key, name), self.env[name]) for name in names])
        except Refused as refusal:
            refusal.message = f"`{'` or `'.join(names)}`: {refusal.message}"
            raise

    def met(self, key: Hashable, names: Sequence[str]) -> s.Term:
        """The pattern that takes what `meet` gives."""
        pairs = [self.pattern(self.kinds[key, name], name) for name in names]
        self.env.update({name: code for name, (_, code) in zip(names, pairs, strict=True)})
        return terms.pack([pattern for pattern, _ in pairs])

    def branches(self, node: ast.If, condition: Code, exits: Exits, end: End) -> s.Term:
        then, otherwise = [self.nested(partial(self.block, part, exits, end)) for part in (node.body, node.orelse)]
        return s.If(condition.term, then, otherwise)

    def branch(self, node: ast.If, condition: Code, exits: Exits) -> None:
        key, names = self.site(), self.changed(node, self.scope.live[node])
        whole = self.branches(node, condition, exits, partial(self.meet, key, names))
        if (key, None) not in self.kinds.known:
            self.emit(whole)
            raise Dead
        self.emit(terms.let(self.met(key, names), whole) if names else whole)

    def fork(self, node: ast.If, condition: Code, exits: Exits, rest: Sequence[Any], end: End) -> s.Term:
        if not rest or _ends([node]) <= 1:
            return self.branches(node, condition, exits, partial(self.block, rest, exits, end))
        return self.shared_rest(node, partial(self.branches, node, condition, exits), exits, rest, end)

    def shared_rest(
        self, node: ast.stmt, paths: Callable[[End], s.Term], exits: Exits, rest: Sequence[Any], end: End
    ) -> s.Term:
        """What follows several paths becomes a function."""
        key, names, go_on = self.site(), self.changed(node, self.scope.live[node]), self.fresh("go_on")
        whole, patterns = paths(lambda: call(go_on, self.meet(key, names))), list[s.Term]()
        if (key, None) in self.kinds.known:
            after = self.nested(lambda: patterns.append(self.met(key, names)) or self.block(rest, exits, end))  # type: ignore[func-returns-value]
            self.emit(terms.let(go_on, terms.fun(patterns, after)))
        return whole

    # ---- Loops ----

    def unrolled(self, node: ast.For, items: Iteration) -> list[Any] | None:
        """The statements of all its turns, for a loop over a tuple."""
        if jumps(node.body, ast.Break, ast.Continue):
            return None
        if items.items is None and ("unroll", node) not in self.kinds.choices:
            return None
        mark = self.env.get("#turn")
        turns = [_Turn((mark, node, index), node.target, item) for index, item in enumerate(lists.spelled_out(items))]
        return [*[statement for turn in turns for statement in [turn, *node.body]], _Turn(mark), *node.orelse]

    def searching_loop(
        self, node: Loop, items: Iteration | None, exits: Exits, rest: Sequence[Any], end: End
    ) -> s.Term:
        """One that may return, or that has an `else` and may break."""
        result, found = self.fresh("result"), self.fresh("value")
        returns = has(node.body, ast.Return)
        if returns:
            self.emit(terms.let(result, call("ref", terms.option(None))))
        running = self.loop(node, items, exits._replace(result=result if returns else None))

        def paths(go_on: End) -> s.Term:
            assert running
            return s.If(
                call("!", running), self.nested(partial(self.block, node.orelse, exits, go_on)), self.nested(go_on)
            )

        def others() -> s.Term:
            if not jumps(node.body, ast.Break):
                return NEVER if _is_endless(node) else self.block([*node.orelse, *rest], exits, end)
            return self.shared_rest(node, paths, exits, rest, end) if node.orelse else self.block(rest, exits, end)

        if not returns:
            return others()
        left = s.Case(terms.option(found), None, self.nested(lambda: self.hand_over(found, exits)))
        return s.Match(call("!", result), (left, s.Case(terms.option(None), None, self.nested(others))))

    def loop(self, node: Loop, items: Iteration | None, exits: Exits) -> s.Term | None:
        """It gives the ref that says whether it has run to its end, if it may not."""
        names = self.changed(node, self.scope.live[node] | self.scope.again[node])
        for name in names:
            self.make_cell(name, self.env[name] if name in self.scope.again[node] else NO_VALUE)
        running = self.fresh("running") if exits.result or jumps(node.body, ast.Break) else None
        if running:
            self.emit(terms.let(running, call("ref", s.Literal(True))))

        def body(index: Code | None = None) -> s.Term:
            if isinstance(node, ast.For) and items and index:
                self.assign(node.target, items.item(index))
            return self.block(node.body, exits._replace(running=running), _nothing)

        def guarded(test: s.Term) -> s.Term:
            return call("&&", call("!", running), test) if running else test

        if isinstance(node, ast.While):
            self.emit(s.While(guarded(self.nested(lambda: self.condition(node.test).term)), self.nested(body)))
        elif items:
            self.counted(node, items, body, guarded if running else None)
        for name in names:
            self.env[name] = self.named(self.contents(self.env[name]), name)
        if _is_endless(node) and not running:
            raise Dead
        return running

    def counted(
        self,
        node: ast.For,
        items: Iteration,
        body: Callable[[Code], s.Term],
        guarded: Callable[[s.Term], s.Term] | None,
    ) -> None:
        turns, lengths = self.named(items.turns), [lists.length(self, code) for code in items.watched]
        if not guarded:
            short = isinstance(turns.kind, k.Known) and turns.value <= lists.LONGEST_UNROLLED
            stem = node.target.id if isinstance(node.target, ast.Name) and items.item is lists.itself else "i"
            self.count(turns, body, stem, *[("unroll", node)] * short)
        else:
            done = self.let(call("ref", s.Literal(0)), INT, "turn").term

            def turn() -> s.Term:
                index = self.let(call("!", done), INT, "i")._replace(natural=True)
                self.emit(call(":=", done, call("+", index.term, s.Literal(1))))
                return body(index)

            self.emit(s.While(guarded(call("<", call("!", done), turns.term)), self.nested(turn)))
        for code, before in zip(items.watched, lengths, strict=True):
            same = call("=", before.term, lists.length(self, code).term)
            self.require(same, "a list has changed in length while this loop went through it")


def _is_endless(node: Loop) -> bool:
    return isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and bool(node.test.value)


def _reason(exception: ast.expr | None) -> str:
    """The message is shown as it is written, since a value in it would have to be formatted as Python does."""
    match exception:
        case ast.Call(maker, [ast.Constant(str(text))]):
            return f"{ast.unparse(maker)}: {text}"
    return ast.unparse(exception) if exception else "raise"
