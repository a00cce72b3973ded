"""Python statements as lines of Nablam.

What follows an `if` that may jump moves into its branches, so `return` and `continue` need no flag. A loop that is
left early has one, and keeps what it returns in a ref.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from nablam.frontends.subset.definition import Located
from nablam.frontends.subset.expressions import Expressions, Iteration
from nablam.frontends.subset.types import Code, Level, constant
from nablam.frontends.subset.variables import definitions_at, falls_through, own_statements
from nablam.lang.types import Type

Lines = list[str]
MARK = "\0"  # Around the offsets of the Python statement that the text after it comes from.


class Exits(NamedTuple):
    """The function that `return` leaves, and the refs of the loop that `break` leaves."""

    label: Type
    running: str = ""
    result: str = ""


def indented(lines: Sequence[str]) -> Lines:
    return [f"  {line}" for text in lines for line in text.split("\n")]


def _has(statements: Sequence[ast.stmt], *kinds: type, loops: bool = True) -> bool:
    return any(isinstance(statement, kinds) for statement in own_statements(statements, loops))


def _jumps(node: ast.If) -> bool:
    return _has([node], ast.Return) or _has([node], ast.Break, ast.Continue, loops=False)


def _ends(statements: Sequence[ast.stmt]) -> int:
    """At how many places in their translation control falls out of the statements."""
    if falls_through(statements) and statements and isinstance(last := statements[-1], ast.If) and _jumps(last):
        return _ends(last.body) + _ends(last.orelse)
    return int(falls_through(statements))


def _then(lines: Lines, last: Lines) -> Lines:
    return [*lines[:-1], lines[-1][:-1]] if last == ["()"] and lines and lines[-1][-1] == ";" else lines + last


def _nothing() -> Lines:
    return ["()"]


class Statements(Expressions):
    def mark(self, node: Located) -> str:
        span = self.definition.span(node)
        return f"{MARK}{span.start} {span.end}{MARK}"

    def marked(self, node: Located, translate: Callable[[], Lines]) -> Lines:
        lines = self.attempt(node, translate, ["();"])
        return [self.mark(node) + line for line in lines[:1]] + lines[1:]

    def body(self, node: ast.FunctionDef, label: Type) -> Lines:
        end = partial(self.marked, node, lambda: [self.returned(label, constant(None)).text])
        return self.block(node.body, Exits(label), end)

    def block(self, statements: Sequence[ast.stmt], exits: Exits, end: Callable[[], Lines]) -> Lines:
        """One expression. `end` gives the text for where control falls out of the statements."""
        lines: Lines = []
        for index, node in enumerate(statements):
            rest = statements[index + 1 :]
            after = partial(self.block, rest, exits, end)
            match node:
                case ast.Return(value):
                    return lines + self.marked(node, partial(self.leave, value, exits))
                case ast.Break():
                    return [*lines, f"{exits.running} := false"]
                case ast.Continue():
                    return _then(lines, _nothing())
                case ast.If() if _jumps(node):
                    if not rest or _ends([node]) <= 1:
                        return lines + self.branches(node, exits, after)
                    name = self.names.fresh("go_on")
                    branches = self.branches(node, exits, partial(list, [f"{name} ()"]))
                    return [*lines, f"let {name} () =", *indented(after()), "in", *branches]
                case ast.If():
                    *first, last = self.branches(node, exits, _nothing)
                    lines += [*first, f"{last};"]
                case ast.For() | ast.While() if _has(node.body, ast.Return):
                    result = self.names.fresh("result")
                    lines += [f"let {result} = ref None in", *self.loop(node, exits.label, result)]
                    found = " ".join(self.hand_over(Code("value", exits.label), exits))
                    others = after() if falls_through([node]) else ["assert false"]
                    return [*lines, f"match !{result} with", f"| Some value -> {found}", "| None ->", *indented(others)]
                case ast.For() | ast.While():
                    lines += self.loop(node, exits.label, "")
                    if not falls_through([node]):
                        return [*lines, "assert false"]
                case ast.FunctionDef():
                    if not (index and isinstance(statements[index - 1], ast.FunctionDef)):
                        lines += self.marked(node, partial(self.functions, definitions_at(statements[index:])))
                case _:
                    lines += self.marked(node, partial(self.simple, node))
        return _then(lines, end())

    def leave(self, value: ast.expr | None, exits: Exits) -> Lines:
        return self.hand_over(self.returned(exits.label, self.expression(value) if value else constant(None)), exits)

    def hand_over(self, code: Code, exits: Exits) -> Lines:
        if not exits.result:
            return [code.text]
        return [f"{exits.result} := Some {code.at(Level.ATOM)};", f"{exits.running} := false"]

    def simple(self, node: ast.stmt) -> Lines:
        lines: Lines = []
        match node:
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                return self.assign(target, self.expression(value))
            case ast.Assign(targets, value):
                code = self.named(self.expression(value), lines, "value")
                return lines + [line for target in targets for line in self.assign(target, code)]
            case ast.AugAssign(ast.Subscript() as target, operator, value):
                array, index = self.place(target)
                array, index = self.named(array, lines, "items"), self.named(index, lines, "index")
                return [*lines, self.store(array, index, self.arithmetic(self.item(array, index), operator, value))]
            case ast.AugAssign(target, operator, value):
                return self.assign(target, self.arithmetic(self.expression(target), operator, value))
            case ast.Assert(test):
                return [f"assert {self.condition(test).at(Level.ATOM)};"]
            case ast.Expr(value) if not isinstance(value, ast.Constant):
                return [f"let _ = {self.expression(value).text} in"]
        return []

    def test(self, node: ast.expr) -> str:
        return self.mark(node) + self.attempt(node, lambda: self.condition(node).at(Level.COMPARISON), "")

    def branches(self, node: ast.If, exits: Exits, end: Callable[[], Lines]) -> Lines:
        test = self.test(node.test)
        then, otherwise = self.block(node.body, exits, end), self.block(node.orelse, exits, end)
        other = [] if otherwise == ["()"] else ["end else begin", *indented(otherwise)]
        return [f"if {test} then begin", *indented(then), *other, "end"]

    def loop(self, node: ast.For | ast.While, label: Type, result: str) -> Lines:
        running = self.names.fresh("running") if result or _has(node.body, ast.Break, loops=False) else ""
        setup, guard = ([f"let {running} = ref true in"], f"!{running} && ") if running else ([], "")
        if isinstance(node, ast.While):
            head = [f"while {guard}{self.test(node.test)} do"]
        else:
            head = self.marked(node, lambda: self.for_head(node, self.iteration(node.iter), guard))
        return [*setup, *head, *indented(self.block(node.body, Exits(label, running, result), _nothing)), "done;"]

    def for_head(self, node: ast.For, iteration: Iteration, guard: str) -> Lines:
        lines = list(iteration.setup)
        index, first = self.turn(node.target, iteration)
        if not guard:
            return [*lines, f"for {index} = 0 to {iteration.turns.at(Level.SUM)} - 1 do", *indented(first)]
        turns, done = self.named(iteration.turns, lines, "turns"), self.names.fresh("turn")
        step = [f"let {index} = !{done} in", f"{done} := {index} + 1;", *first]
        return [*lines, f"let {done} = ref 0 in", f"while {guard}!{done} < {turns.text} do", *indented(step)]

    def functions(self, nodes: Sequence[ast.FunctionDef]) -> Lines:
        """`def`s in a row, as one `let`, and then the assignments to those that are refs."""
        variables = [self.variables[node] for node in nodes]
        for node, variable in zip(nodes, variables, strict=True):
            self.types.widen((self.key, variable), self.types.label((self.key, node)))
        used = {self.variables.get(n) for node in nodes for n in ast.walk(node) if isinstance(n, ast.Name)}
        lets: Lines = []
        assignments: Lines = []
        for node, variable in zip(nodes, variables, strict=True):
            with self.located(node):
                code = self.function(node, lambda label: indented(self.body(node, label)), "\n")  # noqa: B023
            if variable.mutable:
                assignments += self.assign(node, code)
            else:
                keyword = "and" if lets else "let" if used.isdisjoint(variables) else "let rec"
                lets.append(f"{keyword} {self.name(variable)} = {code.text}")
        return [*lets, *["in"] * bool(lets), *assignments]
