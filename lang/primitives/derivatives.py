"""The primitives that take a derivative or steer one. The function that they take may do anything."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("jvp", "('x -> 'd) -> 'x -> 'x -> 'd * 'd", effect=Effect.WORLD, noun="pushed"),
    Primitive("vjp", "('x -> 'd) -> 'x -> 'd -> 'd * 'x", effect=Effect.WORLD, noun="pulled"),
    # The two halves of `pullback`. The tape has a type of its own, so that `defun` has no function to look for.
    Primitive("_forward", "('x -> 'd) -> 'x -> 'd * ('d, 'x) _tape", effect=Effect.WORLD, noun="recorded"),
    Primitive("_backward", "('d, 'x) _tape -> 'd -> 'x", effect=Effect.WORLD, noun="d_x"),
    Primitive("derivatives", "(float -> float) -> float -> int -> float array", effect=Effect.WORLD, noun="series"),
    Primitive("custom_vjp", "('x -> 'd) -> ('x -> 'd -> 'd -> 'x) -> 'x -> 'd", effect=Effect.WORLD, noun="y"),
    Primitive("custom_jvp", "('x -> 'd) -> ('x -> 'd -> 'x -> 'd) -> 'x -> 'd", effect=Effect.WORLD, noun="y"),
    # For the library. The rule only saves work in reverse mode, and the other modes go through the function.
    Primitive("_smooth_vjp", "('x -> 'd) -> ('x -> 'd -> 'd -> 'x) -> 'x -> 'd", effect=Effect.WORLD, noun="y"),
    Primitive("checkpoint", "('e -> 'd) -> 'e -> 'd", effect=Effect.WORLD, noun="y"),
]
