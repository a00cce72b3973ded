"""The derivatives that Python can ask for."""

from collections.abc import Sequence

# How many arguments each derivative takes between `x` and those that it holds constant.
DIRECTIONS = {"diff": 0, "grad": 0, "value_and_grad": 0, "jacobian": 0, "hessian": 0, "jvp": 1, "vjp": 1, "hvp": 1}


def derivative_call(name: str, function: str, arguments: Sequence[str]) -> str:
    """The derivative by its first argument of `function`, which is the text of a call on `_x`."""
    return f"{name} (fun _x -> {function}) {' '.join(arguments[: 1 + DIRECTIONS[name]])}"
