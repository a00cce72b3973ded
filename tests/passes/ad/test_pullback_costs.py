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


def nest(opening, middle, closing, depth):
    return "".join(opening.format(k=k) for k in range(depth)) + middle + closing * depth


# Each multiplies `!y` by `x`, `n` times.
LARGE = {
    "chain of else-ifs": lambda n: nest("y := !y * x; if !y > {k}e9 + 9.0 then () else (", "()", ")", n),
    "nested ifs": lambda n: nest("if !y > -{k}.0 then (", "()", "; y := !y * x)", n),
    "nested loops": lambda n: nest("for _ = 1 to Array.length Sys.argv do y := !y * x; ", "()", " done", n),
    "loops in a row": lambda n: "for _ = 1 to Array.length Sys.argv do y := !y * x done; " * n + "()",
}


@pytest.mark.parametrize("name", LARGE)
def test_the_code_grows_in_proportion(name):
    def size(n):
        text = f"let f x = let y = ref 1.0 in ({LARGE[name](n)}); !y ;; print (grad f 1.001)"
        program = stage(text, "ad", ad="pullback")
        assert float(counted(program)[0]) == pytest.approx(n * 1.001 ** (n - 1))
        return c.size(*program.bodies)

    assert size(64) <= 1.3 * 2 * size(32)


def test_arms_that_each_write_another_ref_grow_in_proportion():
    def size(n):
        refs = "".join(f"let r{i} = ref x in " for i in range(n))
        arms = "".join(f"| C{i} -> r{i} := !r{i} * x " for i in range(n))
        text = f"""type t = {" | ".join(f"C{i}" for i in range(n))}
        let f k x = {refs} (match k with {arms}); {" + ".join(f"!r{i}" for i in range(n))}
        let () = print (grad (f (if Array.length Sys.argv = 1 then C1 else C2)) 2.0)"""
        program = stage(text, "ad")
        assert float(counted(program)[0]) == n + 3
        return sum(1 + len(binding.arguments) for binding in c.walk(*program.bodies))

    assert size(80) <= 1.3 * 2 * size(40)


def operations_an_item(text):
    """The float operations for each further item of `v`."""
    program = stage(f"let v = Array.init (int_of_string Sys.argv.(1)) (fun i -> float (i mod 7 - i)) ;; {text}")
    return (counted(program, 200)[1]["float_ops"] - counted(program, 100)[1]["float_ops"]) / 100


def test_a_turn_that_loses_a_maximum_costs_what_it_does_with_no_derivative():
    assert operations_an_item("print (grad (Array.fold_left (fun m x -> max m (exp x)) 0.0) v).(0)") == 1


TREE = """type tree = Leaf of float | Node of tree * tree
let rec grow n = if n = 0 then Leaf 1.0 else Node (grow (n - 1), grow (n - 1))
let rec product = function Leaf x -> x | Node (l, r) -> product l * product r ;;"""


@pytest.mark.parametrize(("f", "cells"), [("product", 0), ("(fun t -> product t * product t)", 8)])
def test_only_a_variant_that_is_taken_apart_once_needs_no_cell(f, cells):
    assert counted(stage(f"{TREE} print (grad {f} (grow 3))"))[1]["refs"] == cells


@pytest.mark.parametrize(("use", "taped"), [("2.0 * power x 5", False), ("sin (power x 5)", True)])
def test_a_recursion_keeps_no_tape_if_its_adjoint_is_known_first(use, taped):
    program = stage(f"{RECURSIONS['recursion']} ;; print (grad (fun x -> {use}) 1.0)", "ad")
    assert any(isinstance(binding.operator, c.Closure) for binding in c.walk(*program.bodies)) == taped
