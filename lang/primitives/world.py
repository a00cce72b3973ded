"""The primitives that read and write outside the program."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    # `Sys.argv` takes no argument, and gives a new array each time that it is named.
    Primitive("print_string", "string -> unit", effect=Effect.WORLD),
    Primitive("print_endline", "string -> unit", effect=Effect.WORLD),
    Primitive("read_csv", "string -> float array array", effect=Effect.WORLD, noun="rows", allocates=True),
    Primitive("_read_table", "string -> string array -> bool -> float array array", effect=Effect.WORLD, noun="rows"),
    Primitive("has_column", "string -> string -> bool", effect=Effect.WORLD),
    Primitive("_write_table", "string -> string array -> string array array -> unit", effect=Effect.WORLD),
    Primitive("prerr_string", "string -> unit", effect=Effect.WORLD),
    Primitive("Sys.time", "unit -> float", effect=Effect.WORLD, noun="seconds"),
    Primitive("Sys.argv", "string array", effect=Effect.ALLOCATES, noun="arguments", allocates=True),
]
