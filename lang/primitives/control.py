"""The primitives that leave the code that they are in: errors and continuations."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("failwith", "string -> 'a", effect=Effect.FAILS, noun="never"),
    Primitive("derivative_error", "string -> 'a", effect=Effect.FAILS, noun="never"),
    # Delimited continuations, whose answer type is unit.
    Primitive("reset", "(unit -> unit) -> unit", effect=Effect.WORLD),
    Primitive("shift", "(('a -> unit) -> unit) -> 'a", effect=Effect.WORLD, noun="resumed"),
]
