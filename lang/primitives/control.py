"""The primitives that leave the code that they are in: errors, exceptions and continuations."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    Primitive("failwith", "string -> 'a", effect=Effect.FAILS, noun="never", raises="Failure a"),
    Primitive("derivative_error", "string -> 'a", effect=Effect.FAILS, noun="never"),
    Primitive("raise", "exn -> 'a", effect=Effect.FAILS, noun="never"),
    # For the library. If nobody catches the exception, the function gives the error's message.
    Primitive("_raise", "exn -> (unit -> string) -> 'a", effect=Effect.FAILS, noun="never"),
    Primitive("_fatal", "string -> 'a", effect=Effect.FAILS, noun="never"),  # An error that no handler catches.
    # Delimited continuations. `'r` is the answer type.
    Primitive("reset", "(unit -> 'r) -> 'r", effect=Effect.WORLD, noun="answer"),
    Primitive("shift", "(('a -> 'r) -> 'r) -> 'a", effect=Effect.WORLD, noun="resumed"),
]
