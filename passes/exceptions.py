"""Exceptions become data.

Leaves no `raise` or `try`. Code between a `raise` and a handler that can catch it returns an *outcome*, and the handler
is a match on that. All other code stays as it is, and a `raise` in it is a `failwith`.

    let f x = if x < 0 then raise Exit else x        let f x = if x < 0 then Raised Exit else Returned x
    try f 1 with Exit -> 0                becomes    match f 1 with Returned v -> v | Raised Exit -> 0 | …

If an exception may also miss every handler, `Raised` has a second field: a function that fails at the `raise`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from attrs import evolve

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import NOTHING, Atom, Binding, Block, Const, Function, Program, Var
from nablam.lang.effects import never_returns
from nablam.lang.exceptions import OPERANDS, raised_by
from nablam.lang.parse import syntax as s
from nablam.lang.primitives import BARRIERS, CUSTOM
from nablam.lang.types import (
    BOOL,
    EXN,
    FLOAT,
    INT,
    STRING,
    UNIT,
    Constructor,
    Type,
    Variant,
    arrow,
    holding,
    stem_of,
    uncurry,
)
from nablam.passes.analysis.flow import PARAMETER, RESULT, Shape, arrows
from nablam.passes.analysis.handlers import Handlers
from nablam.passes.analysis.naming import constructor_name
from nablam.passes.analysis.retype import ClosureMaker, Retyper
from nablam.passes.loops.recursion import loops_to_functions
from nablam.passes.lower.link import Linker

RETURNED, RAISED = 0, 1
REPORT = arrow([UNIT], STRING)
_SOME_SCALAR: dict[Type, c.Scalar] = {INT: 0, FLOAT: 0.0, BOOL: False, STRING: "", UNIT: None}

# Emits what follows a value. None stands for returning it, which keeps a tail call one.
Then = Callable[[Atom], Atom] | None


def exceptions_to_data(program: Program) -> Program:
    handlers = Handlers(program)
    loops = [binding for binding in c.walk(*program.bodies) if c.is_loop(binding)]
    if left := {b for b in loops if any(inner in handlers.serious for block in b.blocks for inner in block.bindings)}:
        handlers = Handlers(loops_to_functions(program, left))
    return _Converter(handlers).run()


class _Outcomes(ClosureMaker):
    """The types of outcomes, and the code that makes one and takes one apart."""

    def __init__(self, handlers: Handlers) -> None:
        self.handlers, self.serious, flow = handlers, handlers.serious, handlers.flow
        changed = flow.around([node for node in self.serious if isinstance(node, Shape)])
        super().__init__(Retyper(flow, changed.__contains__, self.raising_type, flow.program.variants))
        self.outcomes: dict[Type, Type] = {}
        self.added: dict[Function, Block] = {}

    def raising_type(self, shape: Shape) -> Type | None:
        if shape not in self.serious:
            return None
        return arrow([self.types.type(shape.item(PARAMETER))], self.outcome(self.types.type(shape.item(RESULT))))

    @property
    def exn(self) -> Type:
        return self.types.type(self.flow.jumping(EXN))

    def outcome(self, result: Type) -> Type:
        if result not in self.outcomes:
            self.outcomes[result] = own = Type(self.types.names.fresh(f"{stem_of(result)}_outcome"))
            raised = Constructor("Raised", (self.exn, REPORT) if self.handlers.lost else (self.exn,))
            self.types.variants[own.name] = Variant((Constructor("Returned", (result,)), raised))
        return self.outcomes[result]

    def returned(self, value: Atom) -> Atom:
        return self.construct(self.outcome(value.type), RETURNED, value)

    def split(
        self, outcome: Atom, returned: Callable[[Atom], Atom], raised: Callable[..., Atom], name: str = ""
    ) -> Atom:
        """A match on an outcome. `raised` gets the exception, and its report if there are reports."""
        value, raising = [constructor.fields for constructor in self.types.variants[outcome.type.name].constructors]
        result, fields = (
            Var(name or "value", *value),
            [Var(*pair) for pair in zip(["exn", "report"], raising, strict=False)],
        )
        blocks = self.build(lambda: returned(result), [result]), self.build(lambda: raised(*fields), fields)
        return self.emit(c.Match((RETURNED, RAISED)), [outcome], blocks[0].result.type, blocks)

    def settle(self, outcome: Atom) -> Atom:
        """The value of an outcome that no handler waits for."""
        type_ = self.types.variants[outcome.type.name].constructors[RETURNED].fields[0]
        return self.split(outcome, lambda value: value, lambda _, *report: self.uncaught(report, type_))

    def uncaught(self, report: Sequence[Atom], type_: Type) -> Atom:
        return self.stop(self.apply(report[0], NOTHING) if report else Const(messages.UNREACHABLE), type_)

    def stop(self, message: Atom, type_: Type) -> Atom:
        return self.emit(c.Prim("failwith"), [message], type_)

    def convert(self, value: Atom, raises: bool, wanted: bool) -> Atom:
        """`value`, which is an outcome if it `raises`, as an outcome if one is `wanted`."""
        return value if raises == wanted else self.returned(value) if wanted else self.settle(value)

    def text(self, tag: int, fields: Sequence[Atom]) -> Atom:
        """The message for an exception that nobody catches."""
        pieces = messages.uncaught(self.flow.program.variants[EXN.name].constructors[tag])
        texts = [Const(piece) if isinstance(piece, str) else self.prim(piece[0], fields[piece[1]]) for piece in pieces]
        while len(texts) > 1:
            texts[:2] = [self.prim("^", *texts[:2])]
        return texts[0]

    @cached_property
    def describe(self) -> Function:
        exception = Var("exn", self.exn)
        body = self.build(lambda: self.cases(exception, self.types.variants, self.text), [exception])
        self.added[function := c.function_for("describe_exception", body, self.span)] = body
        return function


class _Converter(_Outcomes):
    """`binding` copies code that no exception leaves, and `raising` makes an outcome of the other code."""

    def __init__(self, handlers: Handlers) -> None:
        super().__init__(handlers)
        self.reports: dict[Atom, Sequence[Atom]] = {}  # For the exception of each handler.

    @cached_property
    def linker(self) -> Linker:
        return Linker(self.flow.program.variants, Path(__file__).with_name("exceptions.nab"))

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
                return self.bind(self.reset(binding), then, type_, name)
            case c.Prim(primitive) if primitive in BARRIERS:
                return self.bind(self.leave(binding), then, type_, name)
        return self.checked(binding, then or self.returned, type_)

    def bind(self, outcome: Atom, then: Then, type_: Type, name: str = "") -> Atom:
        return self.split(outcome, then, partial(self.construct, type_, RAISED), name) if then else outcome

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

    def settled(self, shape: Shape, function: Atom, arguments: Sequence[Atom]) -> Atom:
        """The same where no handler waits."""
        for count, own in enumerate(arrows(shape)[: len(arguments)], 1):
            if own in self.serious:
                return self.settled(
                    own.item(RESULT), self.settle(self.apply(function, *arguments[:count])), arguments[count:]
                )
        return self.apply(function, *arguments) if arguments else function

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
                return self.convert(self.reset(binding), target.type in self.serious, wanted=False)
            case c.Prim("shift"):
                return self.shift(binding)
            case c.Prim(name) if name in BARRIERS:
                return self.emit(binding.operator, map(self.direct, binding.arguments), self.type_of(target))
        return super().binding(binding)

    def adapt(self, shape: Shape, arity: int, call: Callable[..., Atom], raises: bool) -> Atom:
        """A function value that is called as the others of its set are."""
        parameters, last = self.parameters_up_to(shape, arity, self.serious)
        left, given = arity - len(parameters), partial(call, *parameters)

        def body() -> Atom:
            if left:
                return self.returned(self.adapt(last.item(RESULT), left, given, raises))
            return self.convert(given(), raises, wanted=last in self.serious)

        return self.local("adapter", parameters, body)

    def direct(self, operand: Atom) -> Atom:
        """An operand of a primitive, as a function that gives no outcome."""
        sets = arrows(self.flow.shape(operand))
        if not any(shape in self.serious for shape in sets):
            return self.atom(operand)
        parameters = [Var("x", self.types.type(shape.item(PARAMETER))) for shape in sets]
        return self.local("barrier", parameters, lambda: self.settled(sets[0], self.atom(operand), parameters))

    def reset(self, binding: Binding) -> Atom:
        """If an exception can leave a `reset`, all answers of its type are outcomes."""
        shape, body = self.flow.shape(binding.arguments[0]), self.atom(binding.arguments[0])
        raises, wanted = shape in self.serious, binding.target.type in self.serious
        if raises != wanted:
            body = self.local("body", [Var("", UNIT)], partial(self.answer, body, NOTHING, raises, wanted))
        return self.emit(binding.operator, [body], body.type.arguments[RESULT])

    def answer(self, body: Atom, argument: Atom, raises: bool, wanted: bool) -> Atom:
        return self.convert(self.apply(body, argument), raises, wanted)

    def shift(self, binding: Binding) -> Atom:
        shape, body = self.flow.shape(binding.arguments[0]), self.atom(binding.arguments[0])
        resumption, wanted = shape.item(PARAMETER), shape.type.arguments[RESULT] in self.serious
        if not wanted == (shape in self.serious) == (resumption in self.serious):
            answer, user = self.types.type(shape.item(RESULT)), body
            k = Var("k", arrow([self.type_of(binding.target)], self.outcome(answer) if wanted else answer))

            def adapted() -> Atom:
                own = self.adapt(resumption, 1, partial(self.apply, k), wanted)
                return self.answer(user, k if k.type == own.type else own, shape in self.serious, wanted)

            body = self.local("body", [k], adapted)
        return self.emit(binding.operator, [body], self.type_of(binding.target))

    def leave(self, binding: Binding) -> Atom:
        """A derivative call, rule or checkpoint whose function can raise, as an outcome.

        The function returns a stand-in. The exception leaves through a cell, and so outlives the call as anything does.
        """
        assert isinstance(binding.operator, c.Prim)
        name, (function, *others) = binding.operator.name, binding.arguments
        (input_, result), type_ = function.type.arguments, self.outcome(self.type_of(binding.target))
        if name == "checkpoint" and not holding(self.types.variants, "->", "ref", "_tape")(type_):
            return self.emit(binding.operator, self.arguments(binding), type_)  # With no cell, it can still recompute.
        left = self.named("left", lambda: self.prim("ref", self.returned(NOTHING)))
        x, operands = Var("x", input_), [self.direct(other) for other in others]

        def escape(*fields: Atom) -> Atom:
            self.prim(":=", left, self.construct(self.outcome(UNIT), RAISED, *fields))
            return operands[-1] if name == "vjp" else self.stand_in(result)  # The cotangent has the right shape.

        own = self.local(
            "guarded", [x], lambda: self.split(self.apply(self.atom(function), x), lambda y: y, escape, "y")
        )
        if name in CUSTOM:
            operands[0] = self.guarded_rule(operands[0], left, forward=name == "custom_jvp")
        value = self.emit(binding.operator, [own, *operands], self.type_of(binding.target))
        return self.bind(self.prim("!", left), lambda _: self.returned(value), type_)

    def guarded_rule(self, rule: Atom, left: Atom, forward: bool) -> Atom:
        """A rule must not see the stand-in."""
        types, result = uncurry(rule.type)
        x, y, change = map(Var, ("x", "y", "change"), types)

        def zeros(*_: Atom) -> Atom:
            return self.call(self.linker.function("no_change", self.span, result, copy=rule), y if forward else x)

        def body() -> Atom:
            return self.split(self.prim("!", left), lambda _: self.apply(rule, x, y, change), zeros)

        return self.local("rule", [x, y, change], body)

    def stand_in(self, type_: Type, around: tuple[Type, ...] = ()) -> Atom:
        """Some value of a type of data."""
        if type_ in _SOME_SCALAR:
            return Const(_SOME_SCALAR[type_])
        if type_.name == "array":
            return self.emit(c.MakeArray(), (), type_)
        if type_.name == "*":
            return self.pack([self.stand_in(part, around) for part in type_.arguments])
        if (tag := self.finite_tag(type_, around)) is None:
            return self.uncaught((), type_)
        fields = self.flow.program.fields(type_, tag)
        return self.construct(type_, tag, *[self.stand_in(field, (*around, type_)) for field in fields])

    def finite_tag(self, variant: Type, around: tuple[Type, ...]) -> int | None:
        """A constructor that can do without the variants that it is inside of."""

        def is_finite(type_: Type) -> bool:
            if type_.name not in program.variants:
                return type_.name != "*" or all(map(is_finite, type_.arguments))
            return type_ not in (*around, variant) and self.finite_tag(type_, (*around, variant)) is not None

        program = self.flow.program
        tags = range(len(program.variants[variant.name].constructors))
        return next((tag for tag in tags if all(map(is_finite, program.fields(variant, tag)))), None)
