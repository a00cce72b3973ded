"""Programs of any number of lines that print one derivative at 0.5, each with its function on complex numbers."""

import cmath
from collections.abc import Callable
from typing import NamedTuple


class Chain(NamedTuple):
    """`link` is the line that makes `f{i}` from `f{before}`, and `step` is what it does to the value."""

    head: str
    link: str
    foot: str
    step: Callable[[complex, complex, int], complex]

    def text(self, lines: int) -> str:
        links = [self.link.format(i=i + 1, before=i) for i in range(lines)]
        return "\n".join([self.head, *links, self.foot.format(last=lines), "let () = print (grad loss 0.5)"])

    def slope(self, lines: int) -> float:
        x = 0.5 + 1e-30j
        y = cmath.sin(x)
        for i in range(lines):
            y = self.step(y, x, i + 1)
        return y.imag / 1e-30


_TOP, _LOCAL = "let f0 x = sin x", "let loss x = let f0 t = sin t in"

CHAINS = {
    "calls": Chain(
        _TOP, "let f{i} x = 0.999 * f{before} x + x * x", "let loss = f{last}", lambda y, x, i: 0.999 * y + x * x
    ),
    "closures": Chain(
        _LOCAL, "let f{i} = fun t -> 0.999 * f{before} t + t * x in", "f{last} x", lambda y, x, i: 0.999 * y + x * x
    ),
    "closures with a value each": Chain(
        _LOCAL,
        "let a = x / {i}.0 in let f{i} = fun t -> 0.999 * f{before} t + t * a in",
        "f{last} x",
        lambda y, x, i: 0.999 * y + x * x / i,
    ),
    "closures from one function": Chain(
        f"let wrap f a = fun t -> 0.999 * f t + t * a\n{_LOCAL}",
        "let f{i} = wrap f{before} x in",
        "f{last} x",
        lambda y, x, i: 0.999 * y + x * x,
    ),
}
