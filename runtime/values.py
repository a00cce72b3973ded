"""How the interpreter represents values.

Scalars are Python's own, and unit is None. A tuple is a tuple. A value of a variant is a tuple of its tag and its
fields. An array is a list, and a ref a list of one.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from nablam.lang.diagnostics import Error, Span
from nablam.lang.types import CONS

Value = Any
Frame = list[Value]  # The depth of the call, then its parameters, then every other variable and constant.
Node = Callable[[Frame], Value]


PENDING = "pending"  # The attribute in which an error gathers the calls that it leaves.


class Code:
    """A function, ready to run. As the result of a node it means a tail call, whose frame is `Machine.pending[0]`."""

    __slots__ = ("arity", "body", "is_traced", "template")

    def __init__(self, arity: int) -> None:
        self.arity, self.is_traced = arity, False
        self.body: Node
        self.template: Frame = []  # A frame after its parameters.


class Closure:
    """`rest` is the code's template, with the captured variables filled in."""

    __slots__ = ("arguments", "code", "rest")

    def __init__(self, code: Code, arguments: tuple[Value, ...], rest: Frame) -> None:
        self.code, self.arguments, self.rest = code, arguments, rest


class Cell(list[Value]):
    """A ref, in a program that must tell it from an array."""

    __slots__ = ()


Piece = tuple[Callable[[Frame, Value], Value], Frame]  # How to go on with a value, and in what frame.


class Capture(Exception):
    """A `shift` on its way to its `reset`, gathering the pieces of the continuation, innermost first."""

    def __init__(self, body: Closure) -> None:
        self.body = body
        self.pieces: list[Piece] = []


class Raised(Error):
    """An exception on its way to a handler. A function may word its message, which is needed only if it finds none."""

    def __init__(self, exception: Value, word: str | Callable[[], str], span: Span) -> None:
        super().__init__("runtime", word if isinstance(word, str) else "", span)
        self.exception, self.word = exception, word

    def uncaught(self) -> Error:
        error = Error("runtime", self.word if isinstance(self.word, str) else self.word(), self.span)
        vars(error)[PENDING] = vars(self).get(PENDING, [])
        return error


class Handler(partial[Value]):
    """The piece of a continuation that ends a `try`. It takes a value or a `Raised`."""


def items_of(linked: Value) -> list[Value]:
    """The items of a Nablam list."""
    items = []
    while linked[0] == CONS:
        _, item, linked = linked
        items.append(item)
    return items
