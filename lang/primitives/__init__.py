"""The table of primitives. Inference, the checker, the simplifier, every AD strategy and the runtime read it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from nablam.lang.primitives import blas, control, data, derivatives, host, markers, memory, numbers, text, world
from nablam.lang.primitives.row import Effect as Effect
from nablam.lang.primitives.row import Primitive as Primitive

_SUBJECTS = (numbers, text, data, memory, control, world, host, derivatives, markers, blas)
_TABLE = {row.name: row for subject in _SUBJECTS for row in subject.ROWS}
PRIMITIVES: Mapping[str, Primitive] = _TABLE

COMPARISONS = frozenset(row.name for row in data.ROWS if row.signature == data.COMPARISON)
NEGATED = {"=": "<>", "<>": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}  # On ints, which have no nan.
CONTROL = frozenset({"shift", "reset"})
EXCEPTIONS = frozenset({"raise", "_raise", "_fatal"})
DERIVATIVES = frozenset({"jvp", "vjp", "derivatives", "_forward"})
CUSTOM = frozenset({"custom_vjp", "custom_jvp", "_smooth_vjp"})
RULES = CUSTOM | {"checkpoint"}  # These steer the derivative calls around them.
BARRIERS = DERIVATIVES | RULES  # These run a function that no `shift` can leave.
MARKERS = frozenset(row.name for row in markers.ROWS)


@contextmanager
def with_primitives(rows: Sequence[Primitive]) -> Iterator[None]:
    """The table with a plugin's rows, whose names are new, for as long as a command runs."""
    _TABLE.update({row.name: row for row in rows})
    try:
        yield
    finally:
        for row in rows:
            del _TABLE[row.name]
