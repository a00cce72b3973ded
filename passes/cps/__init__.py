"""Selective conversion to continuation-passing style.

Leaves no `shift` or `reset`. A function that can meet a `shift` takes its continuation, and returns the answer of the
`reset` around it. Every other function stays direct.

    let f x = 1 + shift g    becomes    let f x k = let rest v = k (1 + v) in g rest

Code that also runs with no `reset` takes a flag that says whether it has one. Code that runs for answers of several
types returns a variant of them, and its flag is the name of the one that is due.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.primitives import BARRIERS
from nablam.lang.types import BOOL, STRING, Constructor, Type, Variant, arrow, stem_of, uncurry
from nablam.passes.analysis.closures import ClosureMaker
from nablam.passes.analysis.flow import PARAMETER, RESULT, Shape, arrows
from nablam.passes.analysis.naming import constructor_name
from nablam.passes.analysis.retype import Retyper
from nablam.passes.cps.answers import Answers, Region
from nablam.passes.loops.recursion import loops_to_functions

Flag = Sequence[Atom]  # One atom, or none in code that has the right `reset` around it in every run.
# Code in continuation-passing style: given the continuation and the flag, it emits itself.
Passing = Callable[[Atom, Flag], Atom]


def convert_to_cps(program: Program) -> Program:
    answers = Answers(program)
    if loops := {binding for binding in answers.serious if isinstance(binding, Binding) and c.is_loop(binding)}:
        answers = Answers(loops_to_functions(program, loops))
    answers.check()
    return c.prune(_Converter(answers).program(answers.flow.program))


class _Converter(ClosureMaker):
    def __init__(self, answers: Answers) -> None:
        flow, self.regions = answers.flow, answers.regions
        self.serious, self.passing, self.changed = (
            answers.serious,
            answers.passing,
            answers.flow.around(answers.passing),
        )
        super().__init__(Retyper(flow, self.changed.__contains__, self.passing_type, flow.program.variants))
        self.answers: dict[Region, tuple[Type, list[Type | Shape]]] = {}

    def key(self, shape: Shape) -> Type | Shape:
        """Two shapes with one key get one type."""
        return shape if shape in self.changed else shape.type

    def answer(self, node: Hashable) -> tuple[Type, list[Type | Shape]]:
        """The type that serious code returns, and if that is a variant, what its constructors hold.

        An answer that holds serious code is in a variant even if it is alone, since its type may then contain itself.
        """
        region = self.regions[node]
        if region not in self.answers:
            keys = list(dict.fromkeys(map(self.key, region.answers)))
            if len(keys) == 1 and isinstance(keys[0], Type):
                self.answers[region] = keys[0], []
            else:
                self.answers[region] = variant, _ = Type(self.types.names.fresh("answer")), keys
                types = [key if isinstance(key, Type) else self.types.type(key) for key in keys]
                constructors = [Constructor(constructor_name(f"{stem_of(t)}_answer"), (t,)) for t in types]
                self.types.variants[variant.name] = Variant(tuple(constructors))
        return self.answers[region]

    def extras(self, node: Hashable, result: Type) -> list[Var]:
        """The parameters that serious code gains."""
        region, k = self.regions[node], Var("k", arrow([result], self.answer(node)[0]))
        if region.is_mixed:
            return [k, Var("due", STRING)]
        return [k] if region.always_delimited else [k, Var("delimited", BOOL)]

    def passing_type(self, shape: Shape) -> Type | None:
        if shape not in self.passing:
            return None
        parameter, result = (self.types.type(shape.item(side)) for side in (PARAMETER, RESULT))
        return arrow([parameter, *[extra.type for extra in self.extras(shape, result)]], self.answer(shape)[0])

    def signature(self, function: Function, body: Block) -> Function:
        direct = super().signature(function, body)
        if function not in self.serious:
            return direct
        extras = [extra.type for extra in self.extras(function, direct.result)]
        return evolve(direct, parameters=(*direct.parameters, *extras), result=self.answer(function)[0])

    def function_body(self, function: Function, body: Block) -> Block:
        if function not in self.serious:
            return self.block(body)
        k, *flag = self.extras(function, self.types.type(self.flow.result(function)))
        return self.build(lambda: self.convert(body, 0, k, flag), [*map(self.fresh, body.parameters), k, *flag])

    def convert(self, block: Block, start: int, k: Atom, flag: Flag) -> Atom:
        """The bindings from `start` on, with the block's result going to `k`."""
        for position in range(start, len(block.bindings)):
            binding = block.bindings[position]
            self.span = binding.span
            if binding not in self.serious:
                self.atoms[binding.target] = self.binding(binding)
                continue
            if binding is not block.tail:
                k = self.local(
                    "rest", [self.fresh(binding.target)], partial(self.convert, block, position + 1, k, flag)
                )
            return self.pass_on(binding, k, flag)
        return self.apply(k, self.atom(block.result))

    def pass_on(self, binding: Binding, k: Atom, flag: Flag) -> Atom:
        """A binding that can meet a `shift`."""
        arguments = self.arguments(binding)
        match binding.operator:
            case c.Call(function):
                return self.call(self.functions[function], *arguments, k, *flag)
            case c.Apply():
                return self.apply_passing(self.flow.shape(binding.arguments[0]), arguments[0], arguments[1:], k, flag)
            case c.Prim():
                return self.shift(binding, k, flag)
        blocks = [
            self.build(partial(self.convert, block, 0, k, flag), [self.fresh(p) for p in block.parameters])
            for block in binding.blocks
        ]
        return self.emit(binding.operator, arguments, self.answer(binding)[0], blocks)

    def apply_passing(self, shape: Shape, function: Atom, arguments: Sequence[Atom], k: Atom, flag: Flag) -> Atom:
        """Any one of the arrows that the arguments go through may be the kind that takes a continuation."""
        for count in range(1, len(arguments) + 1):
            passing, shape = shape in self.passing, shape.item(RESULT)
            if passing:
                if later := arguments[count:]:
                    result = Var("f", self.types.type(shape))
                    k = self.local("rest", [result], partial(self.apply_passing, shape, result, later, k, flag))
                return self.apply(function, *arguments[:count], k, *flag)
        return self.apply(k, self.apply(function, *arguments))

    def shift(self, binding: Binding, k: Atom, flag: Flag) -> Atom:
        body = self.flow.shape(binding.arguments[0])
        own, (answer, keys) = body.item(RESULT), self.answer(binding)

        def capture() -> Atom:
            resumption = k
            if keys or body.item(PARAMETER) in self.passing:
                resumption = self.adapt(body.item(PARAMETER), 1, lambda xs: self.open(binding, own, self.apply(k, *xs)))
            return self.close(binding, own, self.reset(body, self.atom(binding.arguments[0]), resumption))

        def no_reset() -> Atom:
            return self.fail(messages.NO_RESET, answer)

        def other_reset() -> Atom:
            text = self.prim("^", Const(messages.other_answer(messages.answer_text(own.type))), *flag)
            return self.emit(c.Prim("failwith"), [text], answer)

        if not self.regions[binding].is_mixed:
            return self.branch(flag[0], capture, no_reset) if flag else capture()
        fits = self.prim("=", *flag, Const(messages.answer_text(own.type)))
        return self.branch(fits, capture, lambda: self.branch(self.prim("=", *flag, Const("")), no_reset, other_reset))

    def reset(self, shape: Shape, function: Atom, argument: Atom) -> Atom:
        if shape not in self.passing:
            return self.apply(function, argument)
        return self.finish(shape, shape.item(RESULT), lambda k, flag: self.apply(function, argument, k, *flag), True)

    def finish(self, node: Hashable, result: Shape, code: Passing, delimited: bool) -> Atom:
        """The answer of converted code whose continuation is the identity. If not `delimited`, any `shift` fails."""
        value = Var("answer", self.types.type(result))
        done = self.local("done", [value], lambda: self.close(node, result, value))
        due = messages.answer_text(result.type) if delimited else ""
        flag = [Const(due if extra.type == STRING else delimited) for extra in self.extras(node, value.type)[1:]]
        return self.open(node, result, code(done, flag))

    def close(self, node: Hashable, shape: Shape, value: Atom) -> Atom:
        """A value as the answer of serious code."""
        answer, keys = self.answer(node)
        return self.construct(answer, keys.index(self.key(shape)), value) if keys else value

    def open(self, node: Hashable, shape: Shape, answer: Atom) -> Atom:
        """The inverse of `close`."""
        if not (keys := self.answer(node)[1]):
            return answer
        value = Var("answer", self.types.type(shape))
        cases = {keys.index(self.key(shape)): Block((value,), (), value)}
        others = {None: self.build(lambda: self.fail(messages.UNREACHABLE, value.type))} if len(keys) > 1 else {}
        return self.emit(c.Match((*cases, *others)), [answer], value.type, [*cases.values(), *others.values()])

    def adapt(
        self,
        shape: Shape,
        arity: int,
        call: Callable[[Sequence[Atom]], Atom],
        passing: bool = False,
        given: Sequence[Atom] = (),
    ) -> Atom:
        """A function value that is called as the others of its set are. `call` itself is direct unless `passing`."""
        parameters, last = self.parameters_up_to(shape, arity, self.passing)
        arguments, left, rest = [*given, *parameters], arity - len(parameters), last.item(RESULT)
        if last not in self.passing:
            return self.local("adapter", parameters, lambda: call(arguments))
        k, *flag = self.extras(last, self.types.type(rest))

        def body() -> Atom:
            if passing and not left:
                return call([*arguments, k, *flag])
            return self.apply(k, self.adapt(rest, left, call, passing, arguments) if left else call(arguments))

        return self.local("adapter", [*parameters, k, *flag], body)

    def barrier(self, operand: Atom) -> Atom:
        """A function value as a direct function, for a primitive."""
        sets = arrows(self.flow.shape(operand))
        if not (passing := [shape for shape in sets if shape in self.passing]):
            return self.atom(operand)
        call, result = partial(self.apply_passing, sets[0], self.atom(operand)), sets[-1].item(RESULT)
        return self.wrapped("barrier", sets, lambda xs: self.finish(passing[0], result, partial(call, xs), False))

    def binding(self, binding: Binding) -> Atom:
        target = binding.target
        if binding in self.serious:  # Only in `main`.
            return self.finish(binding, self.flow.shape(target), partial(self.pass_on, binding), delimited=False)
        match binding.operator:
            case c.Prim("reset"):
                body = binding.arguments[0]
                return self.named(target.name, lambda: self.reset(self.flow.shape(body), self.atom(body), c.NOTHING))
            case c.Prim(name) if name in BARRIERS:
                operands = [self.barrier(argument) for argument in binding.arguments]
                return self.emit(binding.operator, operands, self.type_of(target), name=target.name)
            case c.Closure(function):
                callee, captures = self.functions[function], self.arguments(binding)
                if uncurry(callee.type, len(captures))[1] != self.type_of(target):
                    arity, passing = len(function.parameters) - len(captures), function in self.serious
                    return self.adapt(
                        self.flow.shape(target), arity, lambda xs: self.call(callee, *xs), passing, captures
                    )
        return super().binding(binding)
