"""The primitives that take a derivative or steer one. The function that they take may do anything."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("jvp", "('x -> 'd) -> 'x -> 'x -> 'd * 'd", effect=Effect.WORLD, noun="pushed"),
    Primitive("vjp", "('x -> 'd) -> 'x -> 'd -> 'd * 'x", effect=Effect.WORLD, noun="pulled"),
    Primitive("derivatives", "(float -> float) -> float -> int -> float array", effect=Effect.WORLD, noun="series"),
    Primitive("custom_vjp", "('x -> 'd) -> ('x -> 'd -> 'd -> 'x) -> 'x -> 'd", effect=Effect.WORLD, noun="y"),
    Primitive("checkpoint", "('e -> 'd) -> 'e -> 'd", effect=Effect.WORLD, noun="y"),
]
