"""The primitives on refs and arrays."""

from typing import Any

from nablam.lang.primitives.row import Effect, Primitive

_INDEXED: dict[str, Any] = {
    "raises": 'Invalid_argument "index out of bounds"',
    "unless": "0 <= b && b < Array.length a",
}

ROWS = [
    Primitive("ref", "'a -> 'a ref", effect=Effect.ALLOCATES, noun="cell", allocates=True),
    Primitive("!", "'a ref -> 'a", effect=Effect.READS, noun="held", reads=True),
    Primitive(":=", "'a ref -> 'a -> unit", effect=Effect.WRITES, writes=True),
    Primitive(
        "Array.make",
        "int -> 'a -> 'a array",
        effect=Effect.FAILS,
        noun="array",
        allocates=True,
        raises='Invalid_argument "Array.make"',
        unless="a >= 0",
    ),
    Primitive("Array.of_list", "'a list -> 'a array", effect=Effect.ALLOCATES, noun="array", allocates=True),
    Primitive("Array.length", "'a array -> int", noun="length"),
    Primitive(".()", "'a array -> int -> 'a", effect=Effect.FAILS, noun="item", reads=True, **_INDEXED),
    Primitive(".()<-", "'a array -> int -> 'a -> unit", effect=Effect.WRITES, writes=True, **_INDEXED),
]
