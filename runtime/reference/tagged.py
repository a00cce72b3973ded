"""The reference meaning of derivatives: numbers tagged with the call that perturbs them.

Every pass is tested against this. It shares only the table of partial derivatives with them.
"""

from collections.abc import Callable, Sequence
from functools import cache

from nablam.lang.parse import syntax as s
from nablam.lang.primitives import PRIMITIVES, Primitive
from nablam.lang.primitives.recurrences import formula, row_of


class Call:
    """One run of a derivative primitive. A call inside another has the higher tag.

    `uses` counts the times that one of its numbers is looked at, by which `custom_vjp` notices a captured one.
    A call whose tape is kept lists its `numbers`, to clear their adjoints.
    """

    __slots__ = ("alive", "numbers", "tag", "tape", "uses")

    def __init__(self, tag: int) -> None:
        self.tag, self.alive, self.uses = tag, True, 0
        self.tape: list[Callable[[], None]] = []
        self.numbers: list[Taped] | None = None


class Tagged:
    """One call's layer on a number. `value` has only layers of the calls around that one."""

    __slots__ = ("call", "value")

    call: Call
    value: "Number"

    def chain(self, row: Primitive, operands: Sequence["Number"]) -> "Number":
        """The primitive on `operands`, among which this layer is the highest."""
        values = [below(x, self.call) for x in operands]
        y = apply(row, values)
        own = [(i, x) for i, x in enumerate(operands) if isinstance(x, Tagged) and x.call is self.call]
        return self.combine(y, [(x, partial(row, index)([*values, y])) for index, x in own])

    def combine(self, y: "Number", terms: list[tuple["Tagged", "Number"]]) -> "Number":
        """`y` with a layer of this call, given the operands that have one and the slope by each."""
        raise NotImplementedError


Number = float | Tagged


class Dual(Tagged):
    """A number of `jvp`."""

    __slots__ = ("tangent",)

    def __init__(self, call: Call, value: Number, tangent: Number) -> None:
        self.call, self.value, self.tangent = call, value, tangent

    def combine(self, y: Number, terms: list[tuple[Tagged, Number]]) -> Number:
        first, *others = [times(slope, x.tangent) for x, slope in terms if isinstance(x, Dual)]
        return Dual(self.call, y, add(first, others[0]) if others else first)


class Taped(Tagged):
    """A number of `vjp`. Each operation puts a step on its call's tape, which passes the adjoint on."""

    __slots__ = ("adjoint",)

    def __init__(self, call: Call, value: Number) -> None:
        self.call, self.value = call, value
        self.adjoint: Number = 0.0
        if call.numbers is not None:
            call.numbers.append(self)

    def combine(self, y: Number, terms: list[tuple[Tagged, Number]]) -> Number:
        def back() -> None:
            for x, slope in terms:
                seed(x, self.call, times(slope, result.adjoint))

        result = Taped(self.call, y)
        self.call.tape.append(back)
        return result


def live(x: Number) -> Number:
    """`x` without the layers of calls that have returned."""
    while isinstance(x, Tagged) and not x.call.alive:
        x = x.value
    if isinstance(x, Tagged):
        x.call.uses += 1
    return x


def below(x: Number, call: Call) -> Number:
    return x.value if isinstance(x, Tagged) and x.call is call else x


def real(x: Number) -> float:
    while isinstance(x, Tagged):
        x = x.value
    return x


def seed(x: Number, call: Call, amount: Number) -> None:
    if isinstance(x, Taped) and x.call is call:
        x.adjoint = add(x.adjoint, amount)


def apply(row: Primitive, operands: Sequence[Number]) -> Number:
    """A primitive on scalars, of which the floats may be tagged."""
    assert row.run
    if row.name == "stop_gradient":
        return real(operands[0])
    operands = [live(x) if row.partials else real(live(x)) for x in operands]
    top = None
    for x in operands:
        if isinstance(x, Tagged) and (top is None or x.call.tag > top.call.tag):
            top = x
    return top.chain(row, operands) if top else row.run(*operands)


def add(a: Number, b: Number) -> Number:
    return apply(PRIMITIVES["+."], (a, b))


def times(a: Number, b: Number) -> Number:
    return apply(PRIMITIVES["times"], (a, b))


Formula = Callable[[Sequence[Number]], Number]


def partial(row: Primitive, index: int) -> Formula:
    """A partial derivative from the table, as a function of the operands and the result."""
    return _evaluator(formula(row.partials[index]), (*row.operands, "y"))


@cache
def _evaluator(term: s.Term, names: tuple[str, ...]) -> Formula:
    match term:
        case s.Literal(float(value)):
            return lambda _: value
        case s.Name(name):
            position = names.index(name)
            return lambda values: values[position]
        case s.If(condition, then, otherwise) if otherwise:
            test, yes, no = (_evaluator(part, names) for part in (condition, then, otherwise))
            return lambda values: yes(values) if test(values) else no(values)
    assert isinstance(term, s.Apply)
    row, arguments = row_of(term.function), [_evaluator(argument, names) for argument in term.arguments]
    return lambda values: apply(row, [argument(values) for argument in arguments])
