"""The primitives that pass the arguments and the result of a call from Python."""

from nablam.lang.primitives.row import Effect, Primitive

_TAKE_ITEMS = "take_items({at}, {shape}, {0})"

ROWS = [
    Primitive("_take_int", "unit -> int", effect=Effect.WORLD, noun="given", c="take({at}).i"),
    Primitive("_take_float", "unit -> float", effect=Effect.WORLD, noun="given", c="take({at}).f"),
    Primitive("_take_string", "unit -> string", effect=Effect.WORLD, noun="given"),
    Primitive("_take_ints", "int -> int array", effect=Effect.WORLD, noun="given", c=_TAKE_ITEMS),
    Primitive("_take_floats", "int -> float array", effect=Effect.WORLD, noun="given", c=_TAKE_ITEMS),
    Primitive("_give_ints", "int array -> unit", effect=Effect.WORLD, c="give_items({at}, {0})"),
    Primitive("_give_floats", "float array -> unit", effect=Effect.WORLD, c="give_items({at}, {0})"),
    Primitive("_give_int", "int -> unit", effect=Effect.WORLD, c="give_int({at}, {0})"),
    Primitive("_give_float", "float -> unit", effect=Effect.WORLD, c="give_float({at}, {0})"),
    Primitive("_give_string", "string -> unit", effect=Effect.WORLD),
]
