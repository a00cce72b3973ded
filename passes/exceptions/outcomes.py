"""The types of outcomes, and the code that makes one and takes one apart."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from nablam.lang import core as c
from nablam.lang import messages
from nablam.lang.core import NOTHING, Atom, Block, Const, Function, Var
from nablam.lang.types import EXN, STRING, UNIT, Constructor, Type, Variant, arrow, stem_of
from nablam.passes.analysis.closures import ClosureMaker
from nablam.passes.analysis.flow import PARAMETER, RESULT, Shape, arrows
from nablam.passes.analysis.retype import Retyper
from nablam.passes.exceptions.handlers import Handlers
from nablam.passes.lower.link import Linker

RETURNED, RAISED = 0, 1
REPORT = arrow([UNIT], STRING)

# Emits what follows a value. None stands for returning it, which keeps a tail call one.
Then = Callable[[Atom], Atom] | None


class Outcomes(ClosureMaker):
    """`serious` has the code that gives an outcome, and `added` the functions that the pass has made."""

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

    @cached_property
    def linker(self) -> Linker:
        return Linker(self.flow.program.variants, Path(__file__).with_name("crossing.nab"))

    def bind(self, outcome: Atom, then: Then, type_: Type, name: str = "") -> Atom:
        return self.split(outcome, then, partial(self.construct, type_, RAISED), name) if then else outcome

    def settled(self, shape: Shape, function: Atom, arguments: Sequence[Atom]) -> Atom:
        """The same where no handler waits."""
        for count, own in enumerate(arrows(shape)[: len(arguments)], 1):
            if own in self.serious:
                return self.settled(
                    own.item(RESULT), self.settle(self.apply(function, *arguments[:count])), arguments[count:]
                )
        return self.apply(function, *arguments) if arguments else function

    def adapt(self, shape: Shape, arity: int, call: Callable[..., Atom], raises: bool) -> Atom:
        """A function value that is called as the others of its set are."""
        parameters, last = self.parameters_up_to(shape, arity, self.serious)
        left, given = arity - len(parameters), partial(call, *parameters)

        def body() -> Atom:
            if left:
                return self.returned(self.adapt(last.item(RESULT), left, given, raises))
            return self.convert(given(), raises, wanted=last in self.serious)

        return self.local("adapter", parameters, body)
