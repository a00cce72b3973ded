"""The primitives on strings."""

import operator

from nablam.lang.literals import quote, read_float, read_int
from nablam.lang.primitives import arithmetic as a
from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("^", "string -> string -> string", operator.add, noun="text", c="join({at}, {0}, {1})"),
    Primitive("string_of_int", "int -> string", str, noun="text", c="string_of_int({at}, {0})"),
    Primitive("string_of_float", "float -> string", repr, noun="text"),
    Primitive("format_float", "int -> float -> string", a.format_float, effect=Effect.FAILS, noun="text"),
    Primitive(
        "int_of_string",
        "string -> int",
        a.int_of_string,
        effect=Effect.FAILS,
        noun="int",
        raises='Failure "int_of_string"',
        unless="_is_int a",
    ),
    Primitive(
        "float_of_string",
        "string -> float",
        a.float_of_string,
        effect=Effect.FAILS,
        noun="float",
        raises='Failure "float_of_string"',
        unless="_is_float a",
    ),
    Primitive("_is_int", "string -> bool", lambda text: read_int(text) is not None, noun="is_int"),
    Primitive("_is_float", "string -> bool", lambda text: read_float(text) is not None, noun="is_float"),
    Primitive("String.quoted", "string -> string", quote, noun="text"),
    Primitive("String.concat", "string -> string list -> string", noun="text", c="concatenate({at}, {0}, {1})"),
]
