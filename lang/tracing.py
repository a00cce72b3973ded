"""Which functions `--trace NAME` means. The passes do not inline them, and the interpreter prints their calls."""

from nablam.lang.core import Function


def is_traced(function: Function, name: str) -> bool:
    """That function, and those that are named after it, such as `f_forward`, but for the lambdas inside it.

    After a `=`, the name means that function alone.
    """
    if not name or name in (function.name, f"={function.name}"):
        return bool(name)
    return function.origin == name and function.name.startswith(f"{name}_") and "_fun" not in function.name[len(name) :]
