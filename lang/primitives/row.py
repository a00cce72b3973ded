"""What the table says of one primitive."""

from collections.abc import Callable
from enum import IntEnum
from functools import cached_property
from typing import Any

from attrs import frozen

from nablam.lang.parse.parser import parse_type
from nablam.lang.types import Type, names_in, uncurry


class Effect(IntEnum):
    """What an operation does besides giving a value. From `FAILS` on, it must run even if the value is unused."""

    PURE = 0
    ALLOCATES = 1
    READS = 2
    FAILS = 3
    WRITES = 4
    WORLD = 5


@frozen
class Primitive:
    """One primitive.

    In `signature`, `'n` is a number, `'d` is data, and `'x` is data that a derivative takes as input.
    `run` evaluates a primitive on scalars; the runtime has the ones that need more than that.
    `partials` are Nablam expressions, one for each operand `x`, or `a` and `b`, in which `y` is the result.
    `on_floats` names the row that an overloaded operator becomes at type float.
    `noun` is what dumps call the result.
    `c` is a C expression of the operands `{0}` and `{1}`; `{at}` passes the place to a function that may fail.
    `reads` says that it gives what its first operand, a cell or an array, holds, and `writes` that it stores its last
    operand there. With `allocates`, its result is a new cell or array.
    `raises` is the exception that a handler sees when it fails, if one may, and `unless` the condition under which it
    does not fail. Both are Nablam expressions of the operands `a`, `b` and `c`.
    Native code asks the interpreter for a primitive that has none, unless it is about arrays, lists or refs.
    """

    name: str
    signature: str
    run: Callable[..., Any] | None = None
    partials: tuple[str, ...] = ()
    effect: Effect = Effect.PURE
    on_floats: str = ""
    noun: str = ""
    c: str = ""
    reads: bool = False
    writes: bool = False
    allocates: bool = False
    raises: str = ""
    unless: str = ""

    @property
    def type(self) -> Type:
        return parse_type(self.signature)

    @property
    def arity(self) -> int:
        return len(uncurry(self.type)[0])

    @cached_property
    def never_returns(self) -> bool:
        """Nothing could make a result of any type whatever."""
        parameters, result = uncurry(self.type)
        return result.is_variable and result.name not in names_in(parameters) and self.effect is Effect.FAILS

    @property
    def is_blind(self) -> bool:
        """Whether it takes values of any type without looking into them, and so in any representation."""
        return "'" in self.signature and (not self.run or self.name == "==")

    @property
    def operands(self) -> tuple[str, ...]:
        """The names that `partials` use."""
        return ("x",) if len(self.partials) == 1 else ("a", "b")
