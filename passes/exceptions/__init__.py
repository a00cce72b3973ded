"""Exceptions become data.

Leaves no `raise` or `try`. Code between a `raise` and a handler that can catch it returns an *outcome*, and the handler
is a match on that. All other code stays as it is, and a `raise` in it is a `failwith`.

    let f x = if x < 0 then raise Exit else x        let f x = if x < 0 then Raised Exit else Returned x
    try f 1 with Exit -> 0                becomes    match f 1 with Returned v -> v | Raised Exit -> 0 | …

If an exception may also miss every handler, `Raised` has a second field: a function that fails at the `raise`.
`handlers.py` finds the code, `outcomes.py` has the types, and `crossing.py` what leaves a primitive.
"""

from collections.abc import Callable, Sequence
from functools import partial

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import never_returns
from nablam.lang.exceptions import OPERANDS, raised_by
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import BARRIERS
from nablam.lang.types import EXN, STRING, UNIT, Type, Variant, stem_of, uncurry
from nablam.passes.analysis.flow import Shape, arrows
from nablam.passes.analysis.naming import constructor_name
from nablam.passes.exceptions import crossing
from nablam.passes.exceptions.handlers import Handlers
from nablam.passes.exceptions.outcomes import RAISED, Outcomes, Then
from nablam.passes.exceptions.unused import without_unused_exceptions
from nablam.passes.loops.recursion import loops_to_functions


def exceptions_to_data(program: Program) -> Program:
    handlers = Handlers(program)
    loops = [binding for binding in c.walk(*program.bodies) if c.is_loop(binding)]
    if left := {b for b in loops if any(inner in handlers.serious for block in b.blocks for inner in block.bindings)}:
        handlers = Handlers(loops_to_functions(program, left))
    converted = _Converter(handlers).run()
    if EXN.name in program.variants:
        converted = without_unused_exceptions(converted, program.variants[EXN.name])
    return evolve(converted, warnings=tuple(crossing.lost_slopes(handlers)))


class _Converter(Outcomes):
    """`binding` copies code that no exception leaves, and `raising` makes an outcome of the other code."""

    def __init__(self, handlers: Handlers) -> None:
        super().__init__(handlers)
        self.reports: dict[Atom, Sequence[Atom]] = {}  # For the exception of each handler.

    def run(self) -> Program:
        program = self.program(self.flow.program)
        for result, own in self.outcomes.items() if len(self.outcomes) > 1 else ():
            kinds = program.variants[own.name].constructors
            named = [evolve(kind, name=constructor_name(f"{stem_of(result)}_{kind.name}")) for kind in kinds]
            program.variants[own.name] = Variant(tuple(named))
        program = evolve(program, functions=self.added | program.functions)
        return self.linker.link(program) if "linker" in vars(self) else c.prune(program)

    def signature(self, function: Function, body: Block) -> Function:
        direct = super().signature(function, body)
        return evolve(direct, result=self.outcome(direct.result)) if function in self.serious else direct

    def function_body(self, function: Function, body: Block) -> Block:
        if function not in self.serious:
            return self.block(body)
        type_ = self.functions[function].result
        return self.build(lambda: self.raising(body, None, type_), [*map(self.fresh, body.parameters)])

    def raising(self, block: Block, then: Then, type_: Type, start: int = 0) -> Atom:
        """The bindings from `start` on and `then`, as an outcome of the type `type_`."""
        for position in range(start, len(block.bindings)):
            binding = block.bindings[position]
            self.span = binding.span
            if binding in self.serious:

                def rest(value: Atom, target: Var = binding.target, following: int = position + 1) -> Atom:
                    self.atoms[target] = value
                    return self.raising(block, then, type_, following)

                return self.step(binding, then if binding is block.tail else rest, type_)
            if never_returns(binding.operator):
                return self.give_up(binding, type_)
            self.atoms[binding.target] = self.binding(binding)
        return (then or self.returned)(self.atom(block.result))

    def step(self, binding: Binding, then: Then, type_: Type) -> Atom:
        """A binding that an exception can leave."""
        arguments, name = self.arguments(binding), binding.target.name
        match binding.operator:
            case c.Call(function):
                return self.bind(
                    self.call(self.functions[function], *arguments), then, type_, name or f"{function.name}_result"
                )
            case c.Apply():
                return self.applied(self.flow.shape(binding.arguments[0]), arguments, then, type_, name)
            case c.If() | c.Match() | c.Try():
                arms = binding.blocks[1:] if isinstance(binding.operator, c.Try) else binding.blocks
                if then and sum(not any(never_returns(b.operator) for b in arm.bindings) for arm in arms) > 1:
                    return self.bind(
                        self.step(binding, None, self.outcome(self.type_of(binding.target))), then, type_, name
                    )
                return self.arms(binding, lambda arm: self.raising(arm, then, type_))
            case c.Prim("raise") if binding.arguments[0] in self.reports:
                return self.construct(type_, RAISED, *arguments, *self.reports[binding.arguments[0]])
            case c.Prim("raise" | "_raise"):
                return self.throw(binding, arguments[0], type_)
            case c.Prim("reset"):
                return self.bind(crossing.reset(self, binding), then, type_, name)
            case c.Prim(primitive) if primitive in BARRIERS:
                return self.bind(crossing.leave(self, binding), then, type_, name)
        return self.checked(binding, then or self.returned, type_)

    def applied(self, shape: Shape, operands: Sequence[Atom], then: Then, type_: Type, name: str) -> Atom:
        """The first operand applied to the others. Any one of the arrows that they go through may give an outcome."""
        sets = arrows(shape)[: len(operands) - 1]
        count = next((count for count, own in enumerate(sets, 1) if own in self.serious), 0)
        if not count:
            return (then or self.returned)(self.apply(*operands))
        outcome, later = self.apply(*operands[: count + 1]), operands[count + 1 :]
        if not later:
            return self.bind(outcome, then, type_, name)
        return self.bind(outcome, lambda f: self.applied(sets[count], [f, *later], then, type_, name), type_)

    def arms(self, binding: Binding, arm: Callable[[Block], Atom]) -> Atom:
        """A branch, a match or a `try`, with `arm` for each block that can end it."""
        if not isinstance(binding.operator, c.Try):
            blocks = [self.build(partial(arm, block), [*map(self.fresh, block.parameters)]) for block in binding.blocks]
            return self.emit(binding.operator, self.arguments(binding), blocks[0].result.type, blocks)

        def enter(block: Block, value: Atom, *report: Atom) -> Atom:
            self.atoms[block.parameters[0]] = value
            if block is raised:
                self.reports[block.parameters[0]] = report
            return arm(block)

        body, returned, raised = binding.blocks
        if body not in self.serious:
            return enter(returned, self.body(body))
        (result,) = returned.parameters
        outcome = self.raising(body, None, self.outcome(self.type_of(result)))
        self.span = binding.span
        return self.split(outcome, partial(enter, returned), partial(enter, raised), result.name)

    def throw(self, binding: Binding, exception: Atom, type_: Type) -> Atom:
        if not self.handlers.lost:
            return self.construct(type_, RAISED, exception)

        def report() -> Atom:
            if never_returns(binding.operator):
                return self.give_up(binding, STRING)
            if binding.blocks:
                self.prim("Array.make", *self.arguments(binding), NOTHING)
            else:
                self.emit(binding.operator, self.arguments(binding), self.type_of(binding.target))
            return Const(messages.UNREACHABLE)

        needed = self.handlers.sites[binding] & self.handlers.lost
        function = self.local("uncaught", [Var("", UNIT)], report if needed else lambda: Const(messages.UNREACHABLE))
        return self.construct(type_, RAISED, exception, function)

    def give_up(self, binding: Binding, type_: Type) -> Atom:
        """An operation that never returns, as the error that it is where nobody catches it."""
        arguments, first = self.arguments(binding), binding.arguments[0]
        match binding.operator, self.handlers.constructs.get(first):
            case c.Prim("raise"), _ if first in self.reports:
                return self.uncaught(self.reports[first], type_)
            case c.Prim("raise"), Binding(operator=c.Construct(tag)) as made:
                return self.stop(self.text(tag, self.arguments(made)), type_)
            case c.Prim("raise"), _:
                return self.stop(self.call(self.describe, *arguments), type_)
            case c.Prim("_raise"), _:
                return self.stop(self.settled(self.flow.shape(binding.arguments[1]), arguments[1], [NOTHING]), type_)
            case c.Prim("_fatal"), _:
                return self.stop(arguments[0], type_)
        return self.emit(binding.operator, arguments, type_)

    def checked(self, binding: Binding, then: Callable[[Atom], Atom], type_: Type) -> Atom:
        """A primitive that raises, behind the test from its row."""
        raises, operands = raised_by(binding.operator), self.arguments(binding)
        assert raises

        def fail() -> Atom:
            self.span = binding.span
            fields = [operands[field] if isinstance(field, int) else field for field in raises.fields]
            return self.throw(binding, self.construct(self.exn, raises.tag, *fields), type_)

        if raises.unless is None:
            return fail()
        return self.branch(self.formula(raises.unless, operands), lambda: then(self.binding(binding)), fail)

    def formula(self, term: s.Term, operands: Sequence[Atom]) -> Atom:
        match term:
            case s.Literal(value):
                return Const(value)
            case s.Name(name):
                return operands[OPERANDS.index(name)]
            case s.Apply(s.Name("&&"), (left, right)):
                return self.branch(
                    self.formula(left, operands), lambda: self.formula(right, operands), lambda: Const(False)
                )
        assert isinstance(term, s.Apply) and isinstance(term.function, s.Name)
        return self.prim(term.function.name, *[self.formula(argument, operands) for argument in term.arguments])

    def binding(self, binding: Binding) -> Atom:
        return self.named(binding.target.name, lambda: self.operation(binding))

    def operation(self, binding: Binding) -> Atom:
        target, arguments = binding.target, self.arguments(binding)
        match binding.operator:
            case operator if never_returns(operator):
                return self.give_up(binding, self.type_of(target))
            case c.Try():
                return self.arms(binding, self.body)
            case c.Call(function) if function in self.serious:
                return self.settle(self.call(self.functions[function], *arguments))
            case c.Apply():
                return self.settled(self.flow.shape(binding.arguments[0]), arguments[0], arguments[1:])
            case c.Closure(function) if uncurry(self.functions[function].type, len(arguments))[1] != self.type_of(
                target
            ):
                call, arity = partial(self.call, self.functions[function], *arguments), len(function.parameters)
                return self.adapt(self.flow.shape(target), arity - len(arguments), call, function in self.serious)
            case c.Prim("reset"):
                return self.convert(crossing.reset(self, binding), target.type in self.serious, wanted=False)
            case c.Prim("shift"):
                return crossing.shift(self, binding)
            case c.Prim(name) if name in BARRIERS:
                return self.emit(
                    binding.operator, [crossing.direct(self, each) for each in binding.arguments], self.type_of(target)
                )
        return super().binding(binding)
