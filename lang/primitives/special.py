"""Functions that a formula of other primitives would get wrong in the last digits, or at the ends of the floats."""

import math
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from functools import cache

from nablam.lang.messages import HIGHEST_ORDER

_PRECISE = Context(prec=36, Emin=MIN_EMIN, Emax=MAX_EMAX)  # Near a root, half of these digits cancel.
_HALF_LOG_TWO_PI = Decimal("0.918938533204672741780329736405617640")


def sigmoid(x: float) -> float:
    e = math.exp(-abs(x))  # It cannot overflow.
    return (1.0 if x > 0 else e) / (1.0 + e)


def sigmoid_slope(x: float) -> float:
    e = math.exp(-abs(x))
    return e / ((1.0 + e) * (1.0 + e))


def erf_slope(x: float) -> float:
    """`exp` would magnify the rounding of x², so x is split into a part whose square is exact, and the rest."""
    high = math.floor(x * 2.0**20) / 2.0**20 if abs(x) < 28 else x
    return 1.1283791670955126 * math.exp(-high * high) * (1.0 if high == x else math.exp((high - x) * (high + x)))


def hypot_slope(a: float, b: float) -> float:
    """a / hypot a b, at a scale where the divisor neither overflows nor loses digits."""
    size = max(abs(a), abs(b)) if b == b else b
    scale = 2.0**600 if size < 1e-150 else 0.5 if size > 1e150 else 1.0
    return 0.0 if size in (0.0, math.inf) else a * scale / math.hypot(a * scale, b * scale)


def atan2_slope(a: float, b: float) -> float:
    """b / (a² + b²), at a scale where the squares are normal floats."""
    size = max(abs(a), abs(b))
    scale = 2.0**600 if size < 1e-150 else 2.0**-600 if size > 1e150 else 1.0
    a, b = a * scale, b * scale
    return b / (a * a + b * b) * scale if a or b else math.nan


def lgamma(x: float) -> float:
    return 0.0 if x in (1.0, 2.0) else polygamma(-1.0, x)


def polygamma(order: float, x: float) -> float:
    """The derivative of log |Γ| of order `order` + 1."""
    if x != x or not -1 <= order <= 2 * HIGHEST_ORDER:
        return math.nan
    n = int(order)
    if x == math.inf:
        return x if n < 1 else 0.0
    if x == -math.inf or (x <= 0 and x.is_integer()):  # At a pole, the two sides agree only at every other order.
        return math.inf if n % 2 else math.nan
    with localcontext(_PRECISE):
        z = Decimal(x)
        if x > 0:
            return float(_climb(n, z))
        # By reflection, f x - sign * f (1 - x) has the period 1.
        sign = -1 if n % 2 else 1
        return float(_climb(n, z - math.floor(x)) - sign * _climb(n, math.ceil(x) - z) + sign * _climb(n, 1 - z))


def _climb(n: int, z: Decimal) -> Decimal:
    """Stirling's series, differentiated n + 1 times, after Γ(z) = Γ(z + 1) / z has moved z to where it is exact."""
    passed = [z + k for k in range(24 + n - int(z))]
    z += len(passed)
    tail, inverse_square = Decimal(0), 1 / (z * z)
    for coefficient in _coefficients(n):
        tail = (tail + coefficient) * inverse_square
    if n < 0:
        return (z - Decimal("0.5")) * z.ln() - z + _HALF_LOG_TWO_PI + tail * z - Decimal(math.prod(passed)).ln()
    head = math.factorial(n - 1) / z**n if n else -z.ln()
    poles = math.factorial(n) * (sum([v ** (-n - 1) for v in passed]) + z ** (-n - 1) / 2)
    return (head + poles + tail / z**n) * (1 if n % 2 else -1)


@cache
def _coefficients(n: int) -> list[Decimal]:
    """Of the powers of 1 / z² in that series, from the highest."""
    return [_bernoulli(k) * math.factorial(k + n - 1) / math.factorial(k) for k in range(30, 0, -2)]


@cache
def _bernoulli(k: int) -> Decimal:
    return -sum([math.comb(k + 1, j) * _bernoulli(j) for j in range(k)], Decimal(0)) / (k + 1) if k else Decimal(1)
