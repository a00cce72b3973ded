"""What control and derivatives say when they fail. The interpreter and the passes must say the same."""

from collections.abc import Sequence

from nablam.lang.types import FLOAT, INT, STRING, Constructor, Type, show_type

NO_RESET = (
    "this `shift` has no `reset` around it (one outside a derivative call, `custom_vjp` or `checkpoint` does not count)"
)

ANNOTATE_ANSWER = "a `shift` has the answer type of its function, or `unit` if nothing decides that; annotate it"
NO_MODEL = "a closure that captures a ref, a continuation or a backpropagator cannot stand for its floats"
UNREACHABLE = "no run gets here"


def answer_text(type_: Type) -> str:
    """At run time, this stands for an answer type."""
    return f"`{show_type(type_)}`"


def other_answer(own: str) -> str:
    """The type of the `reset` follows."""
    return f"this `shift` has the answer type {own}, but the `reset` around it has "


_SHOWN = {INT: "string_of_int", FLOAT: "string_of_float", STRING: "String.quoted"}


def uncaught(exception: Constructor) -> Sequence[str | tuple[str, int]]:
    """Pieces of text, and primitives to apply to the field with an index. As in OCaml, only scalars are shown."""
    pieces: list[str | tuple[str, int]] = [f"uncaught exception {exception.name}{' (' * bool(exception.fields)}"]
    for index, field in enumerate(exception.fields):
        pieces += [*[", "] * bool(index), (_SHOWN[field], index) if field in _SHOWN else "_"]
    return [*pieces, ")"] if exception.fields else pieces


Mismatch = tuple[str, str]  # The text before and after two counts of floats.
_DIFFER = " differ in their number of floats: "
TANGENT = ("the tangent and the input" + _DIFFER, "; give the tangent the shape of the input")
COTANGENT = ("the cotangent and the result" + _DIFFER, "; give the cotangent the shape of the result")
RULE = ("the rule's result and its `x`" + _DIFFER, "; return a derivative with the shape of `x`")
FORWARD_RULE = ("the rule's result and its `y`" + _DIFFER, "; return a change with the shape of `y`")

HIGHEST_ORDER = 1000  # Soon after this, a binomial coefficient is too large for a float.
ORDER = f"give `derivatives` an order from 0 to {HIGHEST_ORDER}, not "

CAPTURED = (
    "the function of this custom rule or `fixed_point` captures a value that is being differentiated; "
    "pass it in `x`, the last argument, or make it a constant with `stop_gradient`"
)
NO_SERIES = (
    "`derivatives` cannot use the rule of a `custom_vjp`, a `custom_jvp` or a `fixed_point`; nest `diff` instead"
)
NOT_LINEAR = {
    "custom_vjp": "the rule of this `custom_vjp` is not linear in `dy`, so forward mode cannot use it; "
    "`grad`, `vjp` and `reverse_jacobian` run it as written",
    "custom_jvp": "the rule of this `custom_jvp` is not linear in `dx`, so reverse mode cannot use it; "
    "`diff`, `jvp` and `jacobian` run it as written",
}
REENTERED = "this backpropagator is called during its own backward pass"
