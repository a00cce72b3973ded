"""64-bit ints and IEEE floats, where Python's own operations would grow or raise."""

import math
from collections.abc import Callable

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import LARGEST_INT, SMALLEST_INT, quote, read_float, read_int

MOST_DECIMALS = 1100


def wrap(value: int) -> int:
    return value if SMALLEST_INT <= value <= LARGEST_INT else (value - SMALLEST_INT) % 2**64 + SMALLEST_INT


def quotient(a: int, b: int) -> int:
    if b == 0:
        raise Fault("division by zero")
    return wrap(a // b if (a < 0) == (b < 0) else -(-a // b))


def remainder(a: int, b: int) -> int:
    if b == 0:
        raise Fault("division by zero")
    return a % abs(b) if a >= 0 else -(-a % abs(b))


def total(function: Callable[[float], float], edge: Callable[[float], float] | None = None) -> Callable[[float], float]:
    """`function`, but where it raises, `edge` or else nan."""

    def run(x: float) -> float:
        try:
            return function(x)
        except (ValueError, OverflowError):
            return edge(x) if edge else math.nan

    return run


def rounding(function: Callable[[float], int]) -> Callable[[float], float]:
    return total(lambda x: math.copysign(function(x), x), lambda x: x)


def divide(a: float, b: float) -> float:
    try:
        return a / b
    except ZeroDivisionError:
        return a * math.copysign(math.inf, b)


def power(a: float, b: float) -> float:
    try:
        return math.pow(a, b)
    except (ValueError, OverflowError):
        if a < 0 and b % 1:
            return math.nan
        return math.copysign(math.inf, a) if b % 2 == 1 else math.inf


def fmod(a: float, b: float) -> float:
    return math.fmod(a, b) if b and not math.isinf(a) else math.nan


def times(a: float, b: float) -> float:
    product = a * b
    return product if product == product or (a and b) else 0.0


def smaller(a: float, b: float) -> float:
    return a if a <= b or a != a else b


def larger(a: float, b: float) -> float:
    return a if a >= b or a != a else b


def truncate(x: float) -> int:
    if not SMALLEST_INT <= x <= LARGEST_INT:
        raise Fault(f"no int can hold {x!r}")
    return int(x)


def format_float(decimals: int, x: float) -> str:
    if not 0 <= decimals <= MOST_DECIMALS:
        raise Fault(f"`format_float` takes 0 to {MOST_DECIMALS} decimals, not {decimals}")
    return f"{x:.{decimals}f}"


def int_of_string(text: str) -> int:
    value = read_int(text)
    if value is None:
        raise Fault(f"{quote(text)} is not an int")
    return value


def float_of_string(text: str) -> float:
    value = read_float(text)
    if value is None:
        raise Fault(f"{quote(text)} is not a float")
    return value
