"""The primitives on strings."""

import operator

from nablam.lang.diagnostics import Fault
from nablam.lang.literals import quote, read_float, read_int
from nablam.lang.primitives import arithmetic as a
from nablam.lang.primitives import formats
from nablam.lang.primitives.row import Effect, Primitive


def _code_at(text: str, index: int) -> int:
    if not 0 <= index < len(text):
        raise Fault(f"index {index} is out of bounds for a string of length {len(text)}")
    return ord(text[index])


def _substring(text: str, start: int, count: int) -> str:
    if not 0 <= start <= start + count <= len(text):
        raise Fault(f"{count} characters from index {start} are out of bounds for a string of length {len(text)}")
    return text[start : start + count]


def _string_of_code(code: int) -> str:
    if not 0 <= code <= 0x10FFFF or 0xD800 <= code < 0xE000:
        raise Fault(f"no character has the code {code}")
    return chr(code)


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
    Primitive("_convert_int", "string -> int -> string", formats.convert_int, effect=Effect.FAILS, noun="text"),
    Primitive("_convert_float", "string -> float -> string", formats.convert_float, effect=Effect.FAILS, noun="text"),
    # A character is a code point. The library checks the bounds, to raise what OCaml does.
    Primitive("String.length", "string -> int", len, noun="length", c="characters({at}, {0})"),
    Primitive(
        "_code_at", "string -> int -> int", _code_at, effect=Effect.FAILS, noun="code", c="code_at({at}, {0}, {1})"
    ),
    Primitive(
        "_substring",
        "string -> int -> int -> string",
        _substring,
        effect=Effect.FAILS,
        noun="text",
        c="substring({at}, {0}, {1}, {2})",
    ),
    Primitive(
        "_string_of_code",
        "int -> string",
        _string_of_code,
        effect=Effect.FAILS,
        noun="text",
        c="string_of_code({at}, {0})",
    ),
    Primitive("String.quoted", "string -> string", quote, noun="text"),
    Primitive("String.concat", "string -> string list -> string", noun="text", c="concatenate({at}, {0}, {1})"),
]
