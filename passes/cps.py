"""Selective conversion to continuation-passing style.

Leaves no `shift` or `reset`. A function that can meet a `shift` takes its continuation, and a flag that says
whether a `reset` is around it, which is known only at run time. Every other function stays direct.

    let f x = 1 + shift g    becomes    let f x k delimited =
                                          let rest v = k (1 + v) in
                                          if delimited then g rest else failwith "…"

The answer type is unit, so a continuation is an ordinary function that returns when its `reset` would.
"""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from nablam.lang import core as c
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.graphs import reaching
from nablam.lang.messages import NO_RESET
from nablam.lang.primitives import BARRIERS
from nablam.lang.rewrite import Build
from nablam.lang.types import BOOL, CONS, NIL, UNIT, Type, arrow, list_of, uncurry
from nablam.passes.analysis.flow import PARAMETER, RESULT, Flow, Shape
from nablam.passes.analysis.retype import Reshaper, Retyper
from nablam.passes.loops.recursion import loops_to_functions

# Code in continuation-passing style: given the continuation and the flag, it emits itself.
Passing = Callable[[Atom, Atom], Atom]


def convert_to_cps(program: Program) -> Program:
    analysis = _Analysis(program)
    if loops := {binding for binding in analysis.serious if isinstance(binding, Binding) and c.is_loop(binding)}:
        analysis = _Analysis(loops_to_functions(program, loops))
    return c.prune(_Converter(analysis).program(analysis.flow.program))


class _Analysis:
    """`serious` has the functions and bindings that can meet a `shift`, and `passing` the sets with such a function.

    It does not look through `reset` or a derivative call: no `shift` gets out of those.
    """

    def __init__(self, program: Program) -> None:
        self.flow = flow = Flow(program)
        self.serious = reaching(c.applications(["shift"], *program.bodies), flow.run_graph())
        self.passing = {
            shape
            for shape in flow.parts
            if any(f in self.serious and given == len(f.parameters) - 1 for f, given in shape.lambdas)
        }


class _Converter(Reshaper):
    def __init__(self, analysis: _Analysis) -> None:
        flow = analysis.flow
        self.serious, self.passing = analysis.serious, analysis.passing
        super().__init__(
            Retyper(flow, flow.around(self.passing).__contains__, self.passing_type, flow.program.variants)
        )
        self.enclosing = Function("main", (), UNIT, origin="main")

    def passing_type(self, shape: Shape) -> Type | None:
        if shape not in self.passing:
            return None
        parameter, result = (self.types.type(shape.item(side)) for side in (PARAMETER, RESULT))
        return arrow([parameter, arrow([result], UNIT), BOOL], UNIT)

    def signature(self, function: Function, body: Block) -> Function:
        direct = super().signature(function, body)
        if function not in self.serious:
            return direct
        return evolve(direct, parameters=(*direct.parameters, arrow([direct.result], UNIT), BOOL), result=UNIT)

    def function(self, function: Function, body: Block) -> Block:
        outer, self.enclosing = self.enclosing, function
        if function in self.serious:
            k, delimited = Var("k", self.functions[function].parameters[-2]), Var("delimited", BOOL)
            parameters = [*[self.fresh(parameter) for parameter in body.parameters], k, delimited]
            block = self.build(lambda: self.convert(body, 0, k, delimited), parameters)
        else:
            block = self.block(body)
        self.enclosing = outer
        return block

    def local(self, suffix: str, parameters: Sequence[Var], body: Build) -> Atom:
        return self.lambda_(f"{self.enclosing.name}_{suffix}", parameters, body, self.enclosing.origin)

    def apply(self, function: Atom, *arguments: Atom) -> Atom:
        return self.emit(c.Apply(), [function, *arguments], uncurry(function.type, len(arguments))[1])

    def convert(self, block: Block, start: int, k: Atom, delimited: Atom) -> Atom:
        """The bindings from `start` on, with the block's result going to `k`."""
        for position in range(start, len(block.bindings)):
            binding = block.bindings[position]
            self.span = binding.span
            if binding not in self.serious:
                self.atoms[binding.target] = self.binding(binding)
                continue
            if binding is not block.tail:
                rest = partial(self.convert, block, position + 1, k, delimited)
                k = self.local("rest", [self.fresh(binding.target)], rest)
            return self.pass_on(binding, k, delimited)
        return self.apply(k, self.atom(block.result))

    def pass_on(self, binding: Binding, k: Atom, delimited: Atom) -> Atom:
        """A binding that can meet a `shift`."""
        arguments = self.arguments(binding)
        match binding.operator:
            case c.Call(function):
                return self.call(self.functions[function], *arguments, k, delimited)
            case c.Apply():
                return self.apply_passing(
                    self.flow.shape(binding.arguments[0]), arguments[0], arguments[1:], k, delimited
                )
            case c.Prim():
                body = self.flow.shape(binding.arguments[0])
                return self.branch(
                    delimited,
                    lambda: self.reset(body, arguments[0], self.resumption(body.item(PARAMETER), k)),
                    lambda: self.fail(NO_RESET, UNIT),
                )
        blocks = [
            self.build(partial(self.convert, block, 0, k, delimited), [self.fresh(p) for p in block.parameters])
            for block in binding.blocks
        ]
        return self.emit(binding.operator, arguments, UNIT, blocks)

    def apply_passing(self, shape: Shape, function: Atom, arguments: Sequence[Atom], k: Atom, delimited: Atom) -> Atom:
        """Any one of the arrows that the arguments go through may be the kind that takes a continuation."""
        for count in range(1, len(arguments) + 1):
            passing, shape = shape in self.passing, shape.item(RESULT)
            if passing:
                if later := arguments[count:]:
                    result = Var("f", self.types.type(shape))
                    k = self.local("rest", [result], partial(self.apply_passing, shape, result, later, k, delimited))
                return self.apply(function, *arguments[:count], k, delimited)
        return self.apply(k, self.apply(function, *arguments))

    def reset(self, shape: Shape, function: Atom, argument: Atom) -> Atom:
        if shape not in self.passing:
            return self.apply(function, argument)
        return self.apply(function, argument, self.local("done", [Var("", UNIT)], lambda: NOTHING), Const(True))

    def resumption(self, shape: Shape, k: Atom) -> Atom:
        """A continuation as a value that the user's code can call."""
        return self.adapt(shape, 1, lambda arguments: self.apply(k, *arguments)) if shape in self.passing else k

    def adapt(
        self,
        shape: Shape,
        arity: int,
        call: Callable[[Sequence[Atom]], Atom],
        passing: bool = False,
        given: Sequence[Atom] = (),
    ) -> Atom:
        """A function value that is called as the others of its set are. `call` itself is direct unless `passing`."""
        parameters: list[Var] = []
        while True:
            parameters.append(Var("x", self.types.type(shape.item(PARAMETER))))
            takes_k, shape = shape in self.passing, shape.item(RESULT)
            if takes_k or len(parameters) == arity:
                break
        arguments, left = [*given, *parameters], arity - len(parameters)
        if not takes_k:
            return self.local("adapter", parameters, lambda: call(arguments))
        k, delimited = Var("k", arrow([self.types.type(shape)], UNIT)), Var("delimited", BOOL)

        def body() -> Atom:
            if passing and not left:
                return call([*arguments, k, delimited])
            return self.apply(k, self.adapt(shape, left, call, passing, arguments) if left else call(arguments))

        return self.local("adapter", [*parameters, k, delimited], body)

    def directly(self, code: Passing, type_: Type) -> Atom:
        """The value of converted code where no `reset` is around. Any `shift` fails, so it comes back exactly once."""
        value = Var("value", type_)
        if type_ == UNIT:
            return code(self.local("done", [value], lambda: NOTHING), Const(False))
        results = list_of(type_)
        out = self.prim("ref", self.construct(results, NIL))
        keep = self.local(
            "done", [value], lambda: self.prim(":=", out, self.construct(results, CONS, value, self.prim("!", out)))
        )
        code(keep, Const(False))
        variants = self.types.variants
        return self.cases(
            self.prim("!", out), variants, lambda _, found: found[0] if found else self.fail(NO_RESET, type_)
        )

    def barrier(self, operand: Atom) -> Atom:
        """A function value as a direct function, for a primitive."""
        shape = rest = self.flow.shape(operand)
        parameters, passing = [], False
        while rest.type.name == "->":
            parameters.append(Var("x", self.types.type(rest.item(PARAMETER))))
            passing, rest = passing or rest in self.passing, rest.item(RESULT)
        if not passing:
            return self.atom(operand)
        code = partial(self.apply_passing, shape, self.atom(operand), parameters)
        return self.local("barrier", parameters, lambda: self.directly(code, self.types.type(rest)))

    def binding(self, binding: Binding) -> Atom:
        target = binding.target
        if binding in self.serious:  # Only in `main`.
            return self.directly(partial(self.pass_on, binding), self.type_of(target))
        match binding.operator:
            case c.Prim("reset"):
                return self.reset(self.flow.shape(binding.arguments[0]), self.atom(binding.arguments[0]), NOTHING)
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
