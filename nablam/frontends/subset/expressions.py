"""Python expressions. Both languages evaluate from left to right."""

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from nablam.frontends.subset import arrays, indexing, lists, operators, scopes
from nablam.frontends.subset import kinds as k
from nablam.frontends.subset.calls import Body, Calls, default_name, partly
from nablam.frontends.subset.functions import attribute, built_in, method, shapes
from nablam.frontends.subset.kinds import INT, UNBOUND, Refused, describe
from nablam.frontends.subset.lists import ITERATOR, Iteration
from nablam.frontends.subset.writer import (
    FALSE,
    NONE,
    TRUE,
    Code,
    constant,
    dict_code,
    fields,
    parts,
    static,
    tuple_code,
)
from nablam.frontends.terms import NOTHING, call
from nablam.lang.parse import syntax as s

NO_VALUE = Code(NOTHING, UNBOUND)


class Expressions(Calls):
    scope: scopes.Scope

    def context(self) -> dict[str, Any]:
        """Whose code is being translated."""
        return {name: getattr(self, name) for name in ("definition", "scope", "env", "where", "quiet")}

    @contextmanager
    def within(self, **context: Any) -> Iterator[None]:
        outer = self.context()
        vars(self).update(context)
        try:
            yield
        finally:
            vars(self).update(outer)

    # ---- Variables ----

    def load(self, name: str) -> Code:
        if name not in self.env:
            return self.outside(self.definition, name)
        code = self.contents(self.env[name])
        if code.kind == UNBOUND:
            raise Refused(f"`{name}` has no value here", "assign it first")
        return self.present(code, f"`{name}` has no value here") if getattr(code.kind, "absent", 0) == UNBOUND else code

    def contents(self, code: Code) -> Code:
        if not isinstance(code.kind, k.Cell):
            return code
        kind = self.kinds[code.kind.key]
        return constant(kind.value) if isinstance(kind, k.Known) else self.run("!", kind, code.term)

    def bind(self, name: str, code: Code) -> None:
        if name not in self.env:
            raise Refused(f"`{name}` belongs to a function that is not translated, so it cannot be assigned")
        code, cell = arrays.kept(self, code), self.env[name]
        if isinstance(cell.kind, k.Cell):
            self.emit(call(":=", cell.term, self._for_cell(cell.kind.key, code)))
        elif name in self.scope.late and cell is NO_VALUE:
            self.make_cell(name, code)
        else:
            self.env[name] = self.named(code, name)

    def make_cell(self, name: str, first: Code) -> None:
        key = self.site("cell", name)
        self.env[name] = self.let(call("ref", self._for_cell(key, first)), k.Cell(key), name)

    def _for_cell(self, key: Hashable, code: Code) -> s.Term:
        return self.convert(code, self.kinds.widen(key, self.kinds.storable(code.kind))).term

    def assign(self, target: ast.expr, code: Code) -> None:
        with self.at(target):
            match target:
                case ast.Name(name):
                    self.bind(name, code)
                case ast.Tuple(items) | ast.List(items):
                    for item, part in zip(items, self._unpacked(items, code), strict=True):
                        self.assign(item.value if isinstance(item, ast.Starred) else item, part)
                case ast.Subscript():
                    code, whole, index = self.place(target, [code])
                    self.store(target, whole, index, code)
                case _:
                    raise Refused("an attribute cannot be assigned", "return the new value")

    def _unpacked(self, targets: Sequence[ast.expr], code: Code) -> Sequence[Code]:
        star = next((index for index, item in enumerate(targets) if isinstance(item, ast.Starred)), None)
        if star is None:
            return indexing.unpacked(self, code, len(targets))
        items = lists.spelled_out(indexing.iteration(self, code))
        if (stop := len(items) - len(targets) + star + 1) < star:
            raise Refused(f"{len(items)} values cannot be unpacked into {len(targets) - 1} or more")
        return [*items[:star], lists.of_items(self, items[star:stop]), *items[stop:]]

    def store(self, target: ast.Subscript, whole: Code, index: Code, code: Code) -> None:
        if indexing.is_dict(whole) and isinstance(target.value, ast.Name) and target.value.id in self.scope.dicts:
            self.bind(target.value.id, dict_code(fields(whole) | {static(index, "a key"): arrays.stored(self, code)}))
        else:
            indexing.write(self, whole, index, code)

    # ---- Expressions ----

    def value(self, node: ast.expr) -> Code:
        """It may be pending."""
        with self.at(node):
            return self._value(node)

    def expression(self, node: ast.expr) -> Code:
        with self.at(node):
            return arrays.kept(self, self._value(node))

    def in_turn(self, earlier: Sequence[Code], node: ast.AST, evaluate: Callable[[], list[Code]]) -> list[Code]:
        """What is pending reads its arrays late, so it is stored before any code that may change them."""
        fact = "changes", self.where, node
        if fact in self.kinds.facts and "writes" in self.kinds.facts:
            earlier = [arrays.stored(self, code) for code in earlier]
        before, codes = self.changes, evaluate()
        if self.changes != before and any(code.pending for code in earlier):
            self.kinds.note(fact)
        return [*earlier, *codes]

    def operands(self, nodes: Sequence[ast.expr], earlier: Sequence[Code] = (), literal: bool = False) -> list[Code]:
        """With `literal`, a list that is written out stands for a tuple, so its items may be of any kinds."""

        def evaluate(node: ast.expr) -> list[Code]:
            if isinstance(node, ast.Starred):
                with self.at(node):
                    return [*lists.spelled_out(indexing.iteration(self, self.value(node.value)))]
            if literal and isinstance(node, ast.List | ast.Tuple):
                items = [arrays.stored(self, code) for code in self.operands(node.elts, literal=True)]
                return [tuple_code(items, k.FIXED_LIST if isinstance(node, ast.List) else k.TUPLE)]
            return [self.value(node)]

        codes = [*earlier]
        for node in nodes:
            codes = self.in_turn(codes, node, partial(evaluate, node))
        return codes

    def items(self, nodes: Sequence[ast.expr]) -> list[Code]:
        return [arrays.kept(self, code) for code in self.operands(nodes)]

    def _value(self, node: ast.expr) -> Code:
        match node:
            case ast.Constant(value) if not isinstance(value, complex | bytes):
                return constant(value)
            case ast.Name(name):
                return self.load(name)
            case ast.Tuple(items):
                return tuple_code(self.items(items))
            case ast.List(items):
                return lists.of_items(self, self.items(items))
            case ast.Dict(keys, values):
                entries: dict[Any, Code] = {}
                for key, each in zip(keys, values, strict=True):
                    name_ = key and static(self.expression(key), "a key")
                    entries |= {name_: self.expression(each)} if key else self.entries(self.expression(each))
                return dict_code(entries)
            case ast.Slice(lower, upper, step):
                return tuple_code([self.expression(part) if part else NONE for part in (lower, upper, step)], k.SLICE)
            case ast.Subscript():
                return self._item(*self.place(node))
            case ast.Attribute(whole_, name):
                return self.attribute(self.present(self.value(whole_)), name)
            case ast.BinOp(left, operator, right):
                return self.arithmetic(operators.binary, operator, self.operands([left, right]), right)
            case ast.UnaryOp(ast.Not() as operator_, operand):
                return operators.unary(self, operator_, self.condition(operand))
            case ast.UnaryOp(operator_, operand):
                return operators.unary(self, operator_, self.value(operand))
            case ast.BoolOp(_, values):
                return self.connective(node, values, self.expression)
            case ast.Compare(left, comparisons, others):
                return self.chain(self.value(left), comparisons, others)
            case ast.IfExp(test, body, orelse):
                return self.choose(self.condition(test), partial(self.value, body), partial(self.value, orelse))
            case ast.Lambda():
                return self.closures([node])[0]
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self.comprehension(node)
            case ast.Call():
                return self.call(node)
            case ast.JoinedStr(values):
                return constant("".join([self.value(part).value for part in values]))
            case ast.FormattedValue(inner, conversion, spec):
                shown = static(self.expression(inner), "what goes into a string")
                shown = {"r": repr, "s": str, "a": ascii}[chr(conversion)](shown) if conversion > 0 else shown
                return constant(format(shown, self.value(spec).value if spec else ""))
        raise scopes.outside(node)

    def entries(self, code: Code) -> dict[Any, Code]:
        if not indexing.is_dict(code):
            raise Refused(f"a dict is needed here, not {describe(code.kind)}")
        return fields(code)

    def arithmetic(
        self, run: Callable[..., Code], operator: ast.operator, codes: Sequence[Code], node: ast.expr
    ) -> Code:
        """`node` is the right operand. Python's ints to a power that is written with a minus sign give a float."""
        left, right = map(self.present, codes)
        negated = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
        negated |= type(right.value) is int and right.value < 0
        if isinstance(operator, ast.Pow) and negated and k.scalar(left.kind) == k.scalar(right.kind) == INT:
            left = left if left.kind != INT and right.kind != INT else self.convert(left, k.NUMBER)
        return run(self, operator, left, right)

    def place(self, node: ast.Subscript, earlier: Sequence[Code] = ()) -> list[Code]:
        """After `earlier`, what is indexed and the index. `a[i][j]` of an array is `a[i, j]`, which needs no view."""

        def whole() -> list[Code]:
            if not isinstance(node.value, ast.Subscript):
                return [arrays.stored(self, self.present(self.value(node.value))), tuple_code([])]
            with self.at(node.value):
                outer, index = self.place(node.value)
                ints = indexing.as_indices(index)
                if isinstance(outer.kind, k.Array) and len(ints) < outer.kind.rank and all(map(indexing.is_int, ints)):
                    return [outer, tuple_code(ints)]
                return [self.present(self._item(outer, index)), tuple_code([])]

        *codes, outer, first, index = self.operands([node.slice], self.in_turn(earlier, node, whole), literal=True)
        index = arrays.stored(self, self.present(index))
        if parts(first) and not all(map(indexing.is_int, indexing.as_indices(index))):
            return [*codes, indexing.read(self, outer, first), index]
        return [*codes, outer, tuple_code([*parts(first), *indexing.as_indices(index)]) if parts(first) else index]

    def _item(self, whole: Code, index: Code) -> Code:
        if any(whole.value is maker for maker in (np.r_, np.c_, np.mgrid, np.ogrid)):
            return shapes.indexed(self, whole.value, index)
        return indexing.read(self, whole, index)

    def attribute(self, whole: Code, name: str) -> Code:
        if found := attribute(self, whole, name):
            return found
        if isinstance(whole.kind, k.Known):
            own = getattr(type(whole.value), name, None)
            if isinstance(own, FunctionType):
                return partly(constant(own), [whole])
            return self.outside(whole.value, name)
        maker = getattr(getattr(whole.kind, "form", None), "maker", dict)
        if maker is not dict and name in fields(whole):
            return fields(whole)[name]
        if isinstance(own := getattr(maker, name, None), FunctionType):
            return partly(constant(own), [whole])
        if isinstance(own, property):
            return self.apply(constant(own.fget), [whole])
        raise Refused(f"the attribute `{name}` of {describe(whole.kind)} is not translated")

    def call(self, node: ast.Call) -> Code:
        if isinstance(node.func, ast.Attribute):
            whole = self.present(self.value(node.func.value))
            if builtin := method(whole, node.func.attr):
                earlier = [constant(builtin), whole]
            else:
                with self.at(node.func):
                    earlier = [self.attribute(whole, node.func.attr)]
        else:
            earlier = [self.expression(node.func)]
        builtin = earlier[0].value if len(earlier) > 1 else built_in(earlier[0].value)
        literal = bool(builtin and builtin.only_reads)
        codes = self.operands(node.args, earlier, literal)
        function, *arguments = self.operands([keyword.value for keyword in node.keywords], codes, literal)
        keywords: dict[str, Code] = {}
        for keyword, code in zip(node.keywords, arguments[len(codes) - 1 :], strict=True):
            keywords |= {keyword.arg: code} if keyword.arg else self.entries(code)
        return self.apply(function, arguments[: len(codes) - 1], keywords)

    def condition(self, node: ast.expr) -> Code:
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                return self.connective(node, node.values, self.condition)
            return operators.truth(self, self.value(node))

    def connective(self, node: ast.BoolOp, values: Sequence[ast.expr], operand: Callable[[ast.expr], Code]) -> Code:
        first = operand(values[0])
        if len(values) == 1:
            return first
        test, rest = operators.truth(self, first), partial(self.connective, node, values[1:], operand)
        if isinstance(node.op, ast.And):
            return self.choose(test, rest, lambda: FALSE if first.kind == k.BOOL else first, len(values))
        kept = TRUE if first.kind == k.BOOL else parts(first)[1] if isinstance(first.kind, k.Maybe) else first
        return self.choose(test, lambda: kept, rest, len(values))

    def chain(self, left: Code, comparisons: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Code:
        left, right = self.operands(others[:1], [left], isinstance(comparisons[0], ast.In | ast.NotIn))
        if len(others) == 1:
            return operators.compare(self, comparisons[0], left, right)
        right = arrays.stored(self, right)
        test = operators.truth(self, operators.compare(self, comparisons[0], left, right))
        return self.choose(test, partial(self.chain, right, comparisons[1:], others[1:]), lambda: FALSE, len(others))

    # ---- Functions and comprehensions ----

    def closures(self, nodes: Sequence[Any]) -> list[Code]:
        """A lambda, or `def`s in a row."""
        row = tuple([node for node in nodes if isinstance(node, ast.FunctionDef) and node.name not in self.scope.cells])
        names = {name for node in nodes for name in scopes.free(node)} - {node.name for node in row}
        captured = {name: self.env[name] for name in sorted(names) if name in self.env}
        for node in nodes:
            captured |= {default_name(node, name): self.expression(e) for name, e in scopes.defaults(node).items()}
        return [closure(Body(self.definition, node, row), captured) for node in nodes]

    def comprehension(self, node: scopes.Comprehension) -> Code:
        """A generator is used up where it is made, so it needs no array."""
        first, *others = node.generators
        items = indexing.iteration(self, self.value(first.iter))
        own = scopes.stores(*[loop.target for loop in node.generators])
        with self.within(env=self.env | dict.fromkeys(own, NO_VALUE)):
            for name in sorted(own & {name for inner in scopes.closures(node) for name in scopes.free(inner)}):
                self.make_cell(name, NO_VALUE)
            env, context = self.env, self.context()

        def turn(item: Code, *number: Hashable) -> Code:
            with self.within(**context | {"env": env | {"#turn": (env.get("#turn"), *number)}}):
                self.assign(first.target, item)
                return self._element(node)

        if isinstance(node, ast.DictComp) or ("unroll", node) in self.kinds.choices:
            items = items._replace(items=lists.spelled_out(items))
        if others or first.ifs:
            return self._filtered(node, items, env)
        if items.items is None:
            result = Iteration(items.turns, lambda index: turn(items.item(index)), reusable=False)
        else:
            result = lists.unrolled(self, [turn(item, node, index) for index, item in enumerate(items.items)])
        return self._gathered(node, result._replace(reusable=False), items)

    def _element(self, node: scopes.Comprehension) -> Code:
        return (
            tuple_code(self.items([node.key, node.value]))
            if isinstance(node, ast.DictComp)
            else self.expression(node.elt)
        )

    def _gathered(self, node: scopes.Comprehension, result: Iteration, source: Iteration) -> Code:
        if isinstance(node, ast.GeneratorExp):
            return Code(NOTHING, ITERATOR, pending=result)
        if isinstance(node, ast.DictComp):
            return self.apply(constant(dict), [tuple_code(result.items or ())])
        count = len(self.problems)
        made = lists.collected(self, result)
        if isinstance(source.turns.kind, k.Known):
            self.problems[count:] = [
                p._replace(remedies=(*p.remedies, ("unroll", node))) for p in self.problems[count:]
            ]
        return made

    def _filtered(self, node: scopes.Comprehension, items: Iteration, env: dict[Any, Any]) -> Code:
        """With an `if` or a second `for`. While all is constant the items are `found`, and after that appended."""
        found: list[Code] = []
        varies = "varies", self.site()
        result = lists.of_items(self, [], "filtered") if varies in self.kinds.facts else None

        def through(loops: Sequence[ast.comprehension], tests: Sequence[ast.expr], items: Iteration | None) -> s.Term:
            if tests:
                test = self.condition(tests[0])
                if not isinstance(test.kind, k.Known):
                    self.kinds.note(varies)
                    self.emit(s.If(test.term, self.nested(partial(through, loops, tests[1:], None)), None))
                elif test.value:
                    through(loops, tests[1:], None)
            elif not loops:
                found.append(self._element(node))
                if result:
                    self.write("append", result.term, lists.as_item(self, lists.resized(self, result), found[-1]))
            else:
                own = items or indexing.iteration(self, self.value(loops[0].iter))

                def turn(item: Code) -> s.Term:
                    self.assign(loops[0].target, item)
                    return through(loops[1:], loops[0].ifs, None)

                if own.items is None:
                    self.kinds.note(varies)
                    self.count(own.turns, lambda index: turn(own.item(index)))
                before = self.env.get("#turn")
                for index, item in enumerate(own.items or ()):
                    self.env["#turn"] = before, loops[0], index
                    turn(item)
            return NOTHING

        with self.within(env=dict(env)):
            through(node.generators, (), items)
        if varies not in self.kinds.facts:
            return self._gathered(node, lists.unrolled(self, found)._replace(reusable=False), items)
        if isinstance(node, ast.DictComp):
            raise Refused("the keys of a dict must be constants")
        if not result:
            raise k.Unknown
        return result

    def count(self, turns: Code, body: Callable[[Code], s.Term], stem: str = "i", *remedies: Hashable) -> None:
        index = self.fresh(stem)
        last = s.Literal(turns.value - 1) if isinstance(turns.kind, k.Known) else call("-", turns.term, s.Literal(1))
        self.emit(s.For(index, s.Literal(0), last, 1, self.nested(lambda: body(Code(index, INT, True)), *remedies)))


def closure(body: Body, captured: dict[str, Code]) -> Code:
    return tuple_code([*captured.values()], k.Closure(body, tuple(captured)))
