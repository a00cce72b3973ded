"""The primitives on refs and arrays."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("ref", "'a -> 'a ref", effect=Effect.ALLOCATES, noun="cell"),
    Primitive("!", "'a ref -> 'a", effect=Effect.READS, noun="held"),
    Primitive(":=", "'a ref -> 'a -> unit", effect=Effect.WRITES),
    Primitive("Array.make", "int -> 'a -> 'a array", effect=Effect.FAILS, noun="array"),
    Primitive("Array.of_list", "'a list -> 'a array", effect=Effect.ALLOCATES, noun="array"),
    Primitive("Array.length", "'a array -> int", noun="length"),
    Primitive(".()", "'a array -> int -> 'a", effect=Effect.FAILS, noun="item"),
    Primitive(".()<-", "'a array -> int -> 'a -> unit", effect=Effect.WRITES),
]
