"""The table of primitives. Inference, the checker, the simplifier, every AD strategy and the runtime read it."""

from collections.abc import Mapping

from nablam.lang.primitives import control, data, derivatives, host, markers, memory, numbers, text, world
from nablam.lang.primitives.row import Effect as Effect
from nablam.lang.primitives.row import Primitive as Primitive

_SUBJECTS = (numbers, text, data, memory, control, world, host, derivatives, markers)
PRIMITIVES: Mapping[str, Primitive] = {row.name: row for subject in _SUBJECTS for row in subject.ROWS}

COMPARISONS = frozenset(row.name for row in data.ROWS if row.signature == data.COMPARISON)
CONTROL = frozenset({"shift", "reset"})
EXCEPTIONS = frozenset({"raise", "_raise", "_fatal"})
DERIVATIVES = frozenset({"jvp", "vjp", "derivatives"})
RULES = frozenset({"custom_vjp", "checkpoint"})  # These steer the derivative calls around them.
BARRIERS = DERIVATIVES | RULES  # These run a function that no `shift` can leave.
MARKERS = frozenset(row.name for row in markers.ROWS)
