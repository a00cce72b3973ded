"""What `pullback` promises beyond right answers: no ref for scalar code, no depth for loops, and few operations."""

import pytest
from support import counted, stage

from nablam.lang import core as c

# Each is x to the power n.
RECURSIONS = {
    "recursion": "let rec power x n = if n = 0 then 1.0 else x * power x (n - 1)",
    "mutual recursion": """let rec power x n = if n = 0 then 1.0 else x * other x (n - 1)
                           and other x n = if n = 0 then 1.0 else power x (n - 1) * x""",
    "higher-order recursion": """let rec repeat f n y = if n = 0 then y else f (repeat f (n - 1) y)
                                 let power x n = repeat (fun y -> x * y) n 1.0""",
    "returned closure": """let compose f g = fun y -> f (g y)
                           let rec power x n = if n = 0 then 1.0 else compose (( * ) x) (power x) (n - 1)""",
    "tuples": """let rec both (x, y) n = if n = 0 then (x, y) else let (a, b) = both (x, y) (n - 1) in (a, a * b)
                 let power x n = snd (both (x, 1.0) n)""",
}
LOOPS = {
    "for": "let power x n = let y = ref 1.0 in for _ = 1 to n do y := !y * x done; !y",
    "while": "let power x n = let y = ref 1.0 and i = ref 0 in while !i < n do y := !y * x; incr i done; !y",
    "while that does not count": """let power x n =
                                      let y = ref 1.0 and left = ref (2 * n) in
                                      while !left > 0 do y := !y * x; left := !left - 2 done; !y""",
    "iterate": "let power x n = iterate n (fun y -> x * y) 1.0",
    "tail recursion": """let rec go x y left = if left <= 0 then y else go x (x * y) (left - 2)
                         let power x n = go x 1.0 (2 * n)""",
    "mutual tail recursion": """let rec even x y n = if n = 0 then y else odd x (x * y) (n - 1)
                                and odd x y n = if n = 0 then y else even x (y * x) (n - 1)
                                let power x n = even x 1.0 n""",
}


def gradient_of(power):
    return stage(
        f"{power} ;; let n = int_of_string Sys.argv.(1) in print (grad (fun x -> power x n) 1.001)", ad="pullback"
    )


def figures(program, n):
    printed, counts = counted(program, n)
    assert float(printed) == pytest.approx(n * 1.001 ** (n - 1))
    return counts


@pytest.mark.parametrize("name", RECURSIONS | LOOPS)
def test_scalar_code_makes_no_ref(name):
    program = gradient_of((RECURSIONS | LOOPS)[name])
    assert "ref" not in c.primitives_in(*program.bodies)
    assert figures(program, 7)["refs"] == 0


@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_takes_no_depth(name):
    program = gradient_of(LOOPS[name])
    assert figures(program, 1000)["peak_depth"] == figures(program, 10)["peak_depth"]


def test_recursion_does_take_depth():
    assert figures(gradient_of(RECURSIONS["recursion"]), 1000)["peak_depth"] >= 500
