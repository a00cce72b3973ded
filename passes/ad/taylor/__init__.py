"""Taylor mode, for `derivatives`. A primitive becomes a loop that grows the series of its recurrence side by side.

sin x    becomes    for k = 1 to order do y.(k) <- chain cos x k; cos.(k) <- chain neg x k; neg.(k) <- … done
"""

from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path

from nablam.lang import core as c
from nablam.lang.core import Atom, Const, Function, Var
from nablam.lang.diagnostics import Span
from nablam.lang.primitives import PRIMITIVES, Primitive
from nablam.lang.primitives.recurrences import POLYGAMMA, QUOTIENT, Series, Term, recurrence
from nablam.lang.rewrite import Builder
from nablam.lang.types import FLOAT, INT, UNIT, Variants, array_of
from nablam.passes.ad.strategy import Strategy

SERIES = array_of(FLOAT)


class Taylor(Strategy):
    def __init__(self, variants: Variants, per_place: bool = False) -> None:
        super().__init__(variants, str(Path(__file__).with_name("taylor.nab")), "taylor", per_place)

    def chain_rule(self, row: Primitive, span: Span, context: Var, operands: Sequence[Var]) -> c.Block:
        def items(x: Atom) -> Atom:
            if x.type == FLOAT:
                return writer.emit(c.MakeArray(), [x], SERIES)
            return writer.cases(x, self.variants, lambda _, fields: fields[0])

        writer, series = _Writer(self, span), self.series(row, span)
        return writer.build(
            lambda: writer.construct(self.num, 0, writer.call(series, *map(items, operands))), [context, *operands]
        )

    def series(self, row: Primitive, span: Span) -> Function:
        """A primitive as a function of arrays of derivatives."""
        writer = _Writer(self, span)
        if row.name != "**":
            return writer.function(row)
        functions = [writer.function(PRIMITIVES["times"]), writer.function(row)]
        functions += [self.partial(row, index, span) for index in (0, 1)]
        operands, power = [Var(name, SERIES) for name in row.operands], self.function("power", span, copy=object())
        body = writer.build(lambda: writer.call(power, *map(writer.closure, functions), *operands), operands)
        return self.declare("power_series", body, span)


class _Writer(Builder):
    def __init__(self, strategy: Taylor, span: Span) -> None:
        super().__init__()
        self.strategy, self.span = strategy, span
        self.known: dict[Series, Atom] = {}

    def use(self, name: str, *arguments: Atom, result: str = "") -> Atom:
        copy = self.span if self.strategy.per_place else None
        return self.call(self.strategy.function(name, self.span, copy=copy), *arguments, name=result)

    def function(self, row: Primitive) -> Function:
        operands = [Var(name, SERIES) for name in row.operands]
        self.known = dict(zip(row.operands, operands, strict=True))
        body = self.build(lambda: self.grow(row, operands), operands)
        return self.strategy.declare(f"{row.noun or row.name}_series", body, self.span)

    def items(self, series: Series) -> Atom:
        return self.known[series] if isinstance(series, str) else self.emit(c.MakeArray(), [Const(series)], SERIES)

    def value(self, series: Series) -> Atom:
        return self.prim(".()", self.known[series], Const(0)) if isinstance(series, str) else Const(series)

    def slope(self, name: str, term: Term, index: int) -> Atom:
        if (slope := term.slopes[index]) is not None:
            return self.items(slope)
        frozen = self.call(self.strategy.partial(term.row, index, self.span), *map(self.value, (*term.operands, name)))
        return self.emit(c.MakeArray(), [frozen], SERIES)

    def grow(self, row: Primitive, operands: Sequence[Var]) -> Atom:
        def turn() -> Atom:
            for name, term in terms.items():
                if term.row.name == POLYGAMMA:
                    continue
                if term.row.name == QUOTIENT:
                    item = self.use("quotient", self.known[name], *inputs[name], k)
                else:
                    parts = [self.use("chain", *pair, k) for pair in zip(slopes[name], inputs[name], strict=True)]
                    item = reduce(partial(self.prim, "+."), parts)
                self.prim(".()<-", self.known[name], k, item)
            return c.NOTHING

        terms, k = recurrence(row.name), Var("k", INT)
        length = reduce(partial(self.prim, "max"), [self.prim("Array.length", x) for x in operands])
        for name, term in terms.items():
            if term.row.name == POLYGAMMA:  # Its operands are the primitive's own, and so are whole already.
                order, x = term.operands
                self.known[name] = self.use("polygamma", self.value(order), self.items(x), result=name)
            else:
                value = self.prim(term.row.name, *map(self.value, term.operands))
                self.known[name] = self.use("blank", length, value, result=name)
        inputs = {name: [self.items(x) for x in term.operands] for name, term in terms.items()}
        slopes = {name: [self.slope(name, t, i) for i in range(len(t.slopes))] for name, t in terms.items()}
        self.emit(c.For(1), [Const(1), self.prim("-", length, Const(1))], UNIT, [self.build(turn, [k])])
        return self.known["y"]
