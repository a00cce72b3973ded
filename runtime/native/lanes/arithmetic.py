"""The primitives that have a form on vectors. Any other goes lane by lane."""

from nablam.lang.primitives import COMPARISONS, PRIMITIVES

# These give the very bits that the plain forms do.
_AS_WRITTEN = ("+", "-", "*", "~-", "+.", "-.", "*.", "/.", "~-.", "land", "lor", "lxor", "lnot", *COMPARISONS)
EXACT = {name: PRIMITIVES[name].c for name in _AS_WRITTEN} | {
    "not": "~{0}",
    "min": "CHOOSE(Ints, {0} < {1}, {0}, {1})",
    "max": "CHOOSE(Ints, {0} > {1}, {0}, {1})",
    "times": "times_lanes({0}, {1})",
    "min.": "smaller_lanes({0}, {1})",
    "max.": "larger_lanes({0}, {1})",
    "abs_float": "abs_lanes({0})",
    "sqrt": "square_roots({0})",
    "float_of_int": "__builtin_convertvector({0}, Floats)",
}
# These are within 3 units in the last place.
_IN_LIBRARY = ("exp", "expm1", "log", "log1p", "tanh", "cosh", "sin", "cos", "erf", "sigmoid")
_SLOPES = ("_sigmoid_slope", "_tanh_slope")
LOOSE = EXACT | {name: name.lstrip("_") + "_lanes({0}, {mask})" for name in (*_IN_LIBRARY, *_SLOPES)}


def vector_form(name: str, loose: bool) -> str | None:
    return (LOOSE if loose else EXACT).get(name)
