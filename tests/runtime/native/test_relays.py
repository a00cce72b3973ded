"""An item that the next turn reads goes through a variable, unless another store may reach it."""

import math

import pytest
from support import stage

from nablam.runtime.native import c_source

# With the second argument 1, the two arrays are one.
DATA = """let number k = int_of_string Sys.argv.(k)
let n = number 1
let a = Array.init 9 (fun i -> sin (float i))
let b = if number 2 = 1 then a else Array.map cos a ;;
"""
RELAYED = [
    "for i = 1 to n do a.(i) <- a.(i - 1) * 0.5 + b.(i) done",
    "for i = n - 1 downto 1 do let x = a.(i) in a.(i - 1) <- a.(i - 1) + x; b.(i) <- x * x; b.(i + 1) <- x done",
]
READ_AGAIN = [
    "for i = 1 to n do a.(i) <- a.(i - 1) + 1.0; b.(i) <- 0.25 done",
    "for i = 1 to n do b.(i - 1) <- 0.25; a.(i) <- a.(i - 1) + 1.0 done",
    "for i = 1 to n do a.(i) <- a.(i - 1) + 1.0; b.(3) <- 0.25 done",
    "for i = 1 to n do a.(i) <- a.(i - 1) + 1.0; if i > 2 then b.(i) <- 0.25 done",
    "for i = 1 to n do a.(i) <- a.(i) + 1.0; a.(i - 1) <- a.(i - 1) * 0.5 done",
    "for i = 2 to n do a.(i) <- a.(i - 2) + 1.0 done",
    "let m = [|a; b|] in for i = 1 to n do let row = m.(i mod 2) in row.(i) <- row.(i - 1) + 1.0 done",
]


@pytest.mark.parametrize("loop", RELAYED + READ_AGAIN)
def test_only_the_last_store_of_a_turn_is_relayed(loop):
    assert ("stored" in c_source(stage(f"{DATA}{loop}; print (a, b)"))) == (loop in RELAYED)


@pytest.mark.slow
def test_the_results_are_the_interpreter_s(build):
    built = build(DATA + " ;; ".join(f"{loop}; print (a, b)" for loop in RELAYED + READ_AGAIN))
    for turns in (0, 1, 8, 9):
        for same in (0, 1):
            assert bool(built.agreed(turns, same).error) == (turns == 9)


def test_the_gradient_of_products_of_neighbours(build):
    f = "fun a -> for i = 1 to n with s = 0.0 do s + a.(i - 1) * a.(i) done"
    slopes = build(f"{DATA}Array.iter print (grad ({f}) a)").native(8, 0).output.split()
    neighbours = [sum(math.sin(j) for j in (i - 1, i + 1) if 0 <= j <= 8) for i in range(9)]
    assert [*map(float, slopes)] == pytest.approx(neighbours)
