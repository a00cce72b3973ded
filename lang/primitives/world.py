"""The primitives that read and write outside the program."""

from nablam.lang.primitives.row import Effect, Primitive

ROWS = [
    # `Sys.argv` takes no argument, and gives a new array each time that it is named.
    Primitive("print_string", "string -> unit", effect=Effect.WORLD),
    Primitive("print_endline", "string -> unit", effect=Effect.WORLD),
    Primitive("read_csv", "string -> float array array", effect=Effect.WORLD, noun="rows", allocates=True),
    Primitive(
        "_read_table",
        "string -> string array -> bool -> float array array",
        effect=Effect.WORLD,
        noun="rows",
        allocates=True,
    ),
    Primitive("has_column", "string -> string -> bool", effect=Effect.WORLD),
    Primitive("_write_table", "string -> string array -> string array array -> unit", effect=Effect.WORLD),
    Primitive("prerr_string", "string -> unit", effect=Effect.WORLD),
    Primitive("_flush", "unit -> unit", effect=Effect.WORLD),
    Primitive("_read_line", "unit -> string", effect=Effect.WORLD, noun="line"),
    # These three give what went wrong, or "". `_read_file` has that before its lines.
    Primitive("_read_file", "string -> string array", effect=Effect.WORLD, noun="lines", allocates=True),
    Primitive("_write_file", "string -> string -> bool -> string", effect=Effect.WORLD, noun="complaint"),
    Primitive("_remove_file", "string -> string", effect=Effect.WORLD, noun="complaint"),
    Primitive("Sys.file_exists", "string -> bool", effect=Effect.WORLD, noun="exists"),
    Primitive("_exit", "int -> unit", effect=Effect.WORLD),
    Primitive("_entropy", "unit -> int", effect=Effect.WORLD, noun="seed"),
    Primitive("Sys.time", "unit -> float", effect=Effect.WORLD, noun="seconds", c="processor_time()"),
    Primitive("Sys.argv", "string array", effect=Effect.ALLOCATES, noun="arguments", allocates=True),
]
