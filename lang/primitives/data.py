"""The primitives that depend on a type, and those that are only notation. `passes/lower` removes most."""

import operator

from nablam.lang.primitives.row import Effect, Primitive

COMPARISON = "'d -> 'd -> bool"

ROWS = [
    # After `derive` these are for scalars alone.
    Primitive("=", COMPARISON, operator.eq, noun="equal", c="{0} == {1}"),
    Primitive("<>", COMPARISON, operator.ne, noun="differ", c="{0} != {1}"),
    Primitive("<", COMPARISON, operator.lt, noun="less", c="{0} < {1}"),
    Primitive("<=", COMPARISON, operator.le, noun="at_most", c="{0} <= {1}"),
    Primitive(">", COMPARISON, operator.gt, noun="greater", c="{0} > {1}"),
    Primitive(">=", COMPARISON, operator.ge, noun="at_least", c="{0} >= {1}"),
    # After `anf` this is for two refs or two arrays.
    Primitive("==", "'a -> 'a -> bool", operator.is_, noun="same", c="{0} == {1}"),
    Primitive("stop_gradient", "'d -> 'd", lambda x: x, noun="constant", c="{0}"),
    # `derive` removes these.
    Primitive("!=", "'a -> 'a -> bool", noun="distinct"),
    Primitive("compare", "'d -> 'd -> int"),
    Primitive("Hashtbl.hash", "'d -> int", noun="hashed"),
    Primitive("show", "'d -> string"),
    Primitive("Printexc.to_string", "exn -> string", noun="described"),
    Primitive("print", "'d -> unit", effect=Effect.WORLD),
    # Of a function, `flatten` and `unflatten` stay until the pass `models`.
    Primitive("flatten", "'m -> float array"),
    Primitive("unflatten", "'m -> float array -> 'm"),
    Primitive("map_floats", "(float -> float) -> 'm -> 'm"),
    Primitive("map2_floats", "(float -> float -> float) -> 'm -> 'm -> 'm"),
    # `anf` removes these.
    Primitive("&&", "bool -> bool -> bool"),
    Primitive("||", "bool -> bool -> bool"),
    Primitive("|>", "'a -> ('a -> 'b) -> 'b"),
    Primitive("@@", "('a -> 'b) -> 'a -> 'b"),
    Primitive("assert", "bool -> unit"),
    Primitive("Char.code", "char -> int"),
    Primitive("Char.unsafe_chr", "int -> char"),
    Primitive("not", "bool -> bool", operator.not_, noun="negated", c="!{0}"),
]
