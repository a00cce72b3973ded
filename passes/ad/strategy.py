"""A strategy: a `.nab` file that defines the type `num` of active floats, and the chain rule on it."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from pathlib import Path

from attrs import evolve

from nablam.lang.core import Atom, Binding, Block, Function, Prim, Region, Var, function_for
from nablam.lang.diagnostics import NOWHERE, Span
from nablam.lang.names import Names
from nablam.lang.primitives import Primitive
from nablam.lang.rewrite import Build, Rewriter
from nablam.lang.types import FLOAT, UNIT, Constructor, Type, Variant, Variants
from nablam.passes.lower.link import Linker


class Partials(Linker):
    """Links a file of this folder, and the partial derivatives from the table."""

    def __init__(self, variants: Variants, name: str = "floats") -> None:
        super().__init__(variants, Path(name) if name.endswith(".nab") else Path(__file__).with_name(f"{name}.nab"))

    def partial(self, row: Primitive, index: int, span: Span) -> Function:
        """A function of the operands and the result."""
        parameters = " ".join(f"({name} : float)" for name in (*row.operands, "y"))
        return self.compile(
            f"let {row.noun or row.name}_by_{row.operands[index]} {parameters} : float = {row.partials[index]}", span
        )


class Strategy(Partials):
    """`suffix` ends the names of the functions that work on `num`. With `per_place`, no two places share one.

    A `context` may have a type parameter. That is for the answer of `run`, and so of each `shift` under it. All calls
    share the operations, so it is one variant with a constructor for each type in `results`.
    """

    def __init__(self, variants: Variants, name: str, suffix: str, per_place: bool = False) -> None:
        answer = Type(Names(variants).fresh("answer"))
        self.answers = {answer.name: Variant((Constructor("Answer"),))}
        super().__init__(variants | self.answers, name)
        self.suffix, self.per_place = suffix, per_place
        self.answer = [answer] if self.is_generic("context") else []
        self.results: dict[Type, int] = {}
        self.num, self.context = self.type("num"), self.type("context", *self.answer)
        self.kept = self.type("kept") if self.defines("keep") else self.num
        self._operations: dict[Hashable, Function] = {}

    def function(self, name: str, span: Span, *types: Type, copy: Hashable = None) -> Function:
        answer = [] if name in ("constant", "value") else self.answer
        return super().function(name, span, *answer, *types, copy=copy)

    def expect(self, results: Iterable[Type]) -> None:
        """Declare the answer, given the type of every `#run`."""
        self.results = {result: tag for tag, result in enumerate(dict.fromkeys(results))}
        constructors = tuple([Constructor("Answer", (result,)) for result in self.results])
        self.answers = {answer.name: Variant(constructors) for answer in self.answer}

    def operation(self, row: Primitive, active: tuple[bool, ...], span: Span) -> Function:
        """A primitive as a function of the context and its operands, of which the `active` ones are `num`."""
        key = (row.name, active, span if self.per_place else None)
        if key not in self._operations:
            operands = [Var(name, self.num if on else FLOAT) for name, on in zip(row.operands, active, strict=True)]
            body = self.chain_rule(row, span, Var("context", self.context), operands)
            self._operations[key] = self.declare(f"{row.noun or row.name}_{self.suffix}", body, span)
        return self._operations[key]

    def chain_rule(self, row: Primitive, span: Span, context: Var, operands: Sequence[Var]) -> Block:
        writer = _OperationWriter(self, row, span)
        return writer.build(lambda: writer.chain_rule(context, operands), [context, *operands])

    def run_block(self, rewriter: Rewriter, marker: Binding, context: Atom) -> Atom:
        """Emit `#run` or `#defer` as a call of the function of that name, with the block as a local function."""
        runs, span = marker.operator == Region("#run"), rewriter.span
        body = partial(rewriter.body, marker.blocks[0])
        if runs and self.answer:
            return self.run_for_answer(rewriter, body, context, rewriter.type_of(marker.target))
        thunk = rewriter.lambda_("forward" if runs else "backward", [Var("", UNIT)], body)
        name, types = ("run", thunk.type.arguments[1:]) if runs else ("defer", ())
        return rewriter.call(self.function(name, span, *types, copy=thunk), context, thunk, name=marker.target.name)

    def run_for_answer(self, w: Rewriter, body: Build, context: Atom, result: Type) -> Atom:
        def opened(tag: int, fields: Sequence[Var]) -> Atom:
            return fields[0] if tag == own else w.fail("this is the answer of another call", result)

        own = self.results[result]
        thunk = w.lambda_("forward", [Var("", UNIT)], lambda: w.construct(self.answer[0], own, body()))
        return w.cases(w.call(self.function("run", w.span, copy=thunk), context, thunk), self.answers, opened)

    def keep_block(self, rewriter: Rewriter, marker: Binding, *first: Atom) -> Atom:
        """Emit `#keep` as a call of `backpropagator`, with its blocks as local functions."""
        before, after = marker.blocks
        seed = rewriter.lambda_("seed", [rewriter.fresh(before.parameters[0])], partial(rewriter.body, before))
        adjoints = rewriter.lambda_("adjoints", [Var("", UNIT)], partial(rewriter.body, after))
        types = seed.type.arguments[0], adjoints.type.arguments[1]
        function = self.function("backpropagator", rewriter.span, *types, copy=seed)
        return rewriter.call(function, *first, seed, adjoints, name=marker.target.name)

    def declare(self, name: str, body: Block, span: Span) -> Function:
        function = function_for(name, body, span)
        self.functions[function] = body
        return function


class _OperationWriter(Rewriter):
    """Inlines the partials and the chain rule into one function, so that a constant slope is no part of a tape."""

    def __init__(self, strategy: Strategy, row: Primitive, span: Span) -> None:
        super().__init__()
        self.strategy, self.row, self.span, self.pinned = strategy, row, span, span
        self.stem = row.noun or row.name

    def signature(self, function: Function, body: Block) -> Function:
        return evolve(super().signature(function, body), name=f"{self.stem}_{function.name}", span=NOWHERE)

    def expand(self, function: Function, arguments: Sequence[Atom]) -> Atom:
        return self.inline(self.strategy.functions[function], arguments)

    def chain_rule(self, context: Atom, operands: Sequence[Var]) -> Atom:
        strategy, span = self.strategy, self.span
        value = strategy.function("value", span)
        values = [x if x.type == FLOAT else self.call(value, x, name=f"{x.name}_value") for x in operands]
        y = self.emit(Prim(self.row.name), values, FLOAT)
        arguments = [context, y]
        for index, operand in enumerate(operands):
            if operand.type != FLOAT:
                slope = partial(self.expand, strategy.partial(self.row, index, span), [*values, y])
                arguments += [operand, self.named(f"by_{operand.name}", slope)]
        return self.expand(strategy.function("unary" if len(arguments) == 4 else "binary", span), arguments)
