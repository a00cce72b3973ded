"""The table of the functions that are translated, by their dotted names. A method is under `list.` or `ndarray.`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Builtin(NamedTuple):
    """`run` takes a `Writer` and `Code`s; or it is `in_python`, and is itself translated, in the place of its call.

    One that `fuses` takes a pending array as it is, and if it `iterates` an iterator too. One that `only_reads`
    may get a tuple for a list that is written out. Unless it `takes_none`, an argument that is None on only some paths
    is checked first.
    """

    run: Callable[..., Any]
    fuses: bool = False
    only_reads: bool = True
    takes_none: bool = False
    in_python: bool = False
    iterates: bool = False


TABLE: dict[str, Builtin] = {}


def defines(names: str, **options: bool) -> Callable[[F], F]:
    """A name with no dot is NumPy's."""

    def define(run: F) -> F:
        for name in names.split():
            pythons = name.startswith(("builtins.", "math.", "list.", "own."))
            TABLE[name if "." in name else f"numpy.{name}"] = Builtin(run, iterates=pythons, **options)
        return run

    return define


defines_in_python = partial(defines, in_python=True)
