"""Long literals and deep branches. `--slow` adds the full size."""

from itertools import accumulate

import pytest

from nablam.runtime.native import c_source

# Each has the items 0 to n - 1, and `f x` is x times their sum.
LITERALS = {
    "floats": ("{}.0", "let f x = sum (Array.map (fun v -> x * v) [|ITEMS|])"),
    "rows": ("[|1.0; {}.0|]", "let f x = sum (Array.map (fun row -> x * row.(1)) [|ITEMS|])"),
    "list": ('({}.0, "a")', "let f x = List.fold_left (fun total (v, _) -> total + x * v) 0.0 [ITEMS]"),
    "active rows": ("[|x * {}.0|]", "let f x = sum (Array.map (fun row -> row.(0)) [|ITEMS|])"),
}


def program(kind, size):
    item, text = LITERALS[kind]
    items = "; ".join(map(item.format, range(size)))
    return text.replace("ITEMS", items) + " ;; print (value_and_grad f (float_of_string Sys.argv.(1)))"


@pytest.mark.parametrize("size", [260, pytest.param(10_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", LITERALS)
def test_a_long_literal(build, kind, size):
    total = float(size * (size - 1) // 2)
    assert build(program(kind, size)).native(2).output == f"({2 * total}, {total})\n"


def test_its_loops_are_still_optimised_and_take_no_depth(build):
    rows = "; ".join(f"[|{i}|]" for i in range(260))
    loop = "for i = 0 to int_of_string Sys.argv.(1) do total := !total + rows.(i).(0) done"
    built = build(f"let rows = [|{rows}|] and total = ref 0 ;; {loop}; print !total", max_depth=0)
    optimised, plain = c_source(built.program).split('#include "sprawl.h"')
    assert ("FOR_UP" in optimised, "FOR_UP" in plain, plain.count("ARRAY(")) == (True, False, 261)
    assert built.agreed(4).output == "10\n"
    assert "index 260" in built.agreed(260).error.message


def nested(step, last, size):
    return "".join([step[0].format(i) for i in range(size)]) + last + step[1] * size


# Each gives 2 n for an n below the size.
DEEP = {
    "match": lambda size: "match n with " + nested(("| {0} -> {0} + {0} ", ""), "| _ -> -1", size),
    "else": lambda size: nested(("if n = {0} then {0} + n else ", ""), "-1", size),
    "then": lambda size: nested(("if n > {0} then 2 + (", ") else 0"), "0", size),
    "list": lambda size: (
        "let xs = List.init n float in " + nested(("(match xs with [] -> 0 | _ :: xs -> 2 + ", ")"), "0", size)
    ),
}


@pytest.mark.parametrize("size", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_deep_branches_take_few_braces(build, size):
    lines = [f"let f{k} n = {shape(size)}" for k, shape in enumerate(DEEP.values())]
    calls = "; ".join(f"print (f{k} ns.(i))" for k in range(len(DEEP)))
    built = build("\n".join(lines) + f";; let ns = [|0; 7; {size - 1}|] in for i = 0 to 2 do {calls} done")
    depths = accumulate((ch == "{") - (ch == "}") for ch in c_source(built.program))
    assert max(depths) < 35
    assert built.native().output.split() == [str(2 * n) for n in (0, 7, size - 1) for _ in DEEP]
