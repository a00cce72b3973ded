"""Fusion: where it fires, where it must not, and that a program prints and fails as it did before."""

import math

import pytest
from support import steps

from nablam.cli.verify import outcome
from nablam.lang import core as c
from nablam.lang.effects import allocates
from nablam.lang.types import FLOAT, array_of

INPUT = """
let n = int_of_string Sys.argv.(1) and k = int_of_string Sys.argv.(2)
let data = ref [||] ;; data := [|0.5; -1.0; 2.0; 4.0|] ;; let v = Array.sub !data 0 (max 0 n) ;; print "start" ;;
"""
RUNS = [(4, 0), (4, 1), (4, 2), (1, 3), (0, 0), (-1, 0)]


def compared(text):
    """The loops and arrays that fusion has removed. Every run must give what it gave before."""
    stages = {step.name: step.program for step in steps(INPUT + text)}
    names = list(stages)
    if "fuse" not in names:
        return 0, 0
    before, after = stages[names[names.index("fuse") - 1]], stages["fuse"]
    for run in RUNS:
        old, new = (outcome(program, ["", *map(str, run)], 1000) for program in (before, after))
        assert (new.output, str(new.error)) == (old.output, str(old.error)), run
    tests = (c.is_loop, lambda b: allocates(b.operator) and b.target.type.arguments[0].name == "float")
    return tuple(sum(map(test, c.walk(*before.bodies))) - sum(map(test, c.walk(*after.bodies))) for test in tests)


@pytest.mark.parametrize(
    ("text", "loops", "arrays"),
    [
        ("print (sum (Array.map exp v))", 1, 1),
        ("print (sum (Array.map sin (Array.map2 ( * ) v (Array.map exp v))))", 3, 3),
        ("print (sum (Array.init n (fun i -> v.(i + k))))", 1, 1),
        ("let w = Array.map exp v in print (sum w + w.(k))", 1, 0),
        ("print (sum (Array.map2 ( * ) (Array.map exp v) !data))", 2, 3),
    ],
)
def test_a_map_goes_into_what_reads_it(text, loops, arrays):
    assert compared(text) == (loops, arrays)


def test_a_backward_pass_joins_a_turn_that_saves_arrays_of_its_own():
    text = "print (grad (fun v -> sum_over n (fun i -> logsumexp (Array.map (fun x -> tanh (x * float i)) v))) v)"
    final = steps(INPUT + text)[-1].program
    assert not any(b.target.type == array_of(array_of(FLOAT)) for b in c.walk(*final.bodies))


def test_the_gradient_of_a_sum_makes_only_its_result():
    text = "let f v = 0.5 * sum (Array.map (fun x -> sin x * x) v) ;; print (grad f v).(k)"
    assert compared(text)[0] >= 2
    bodies = steps(INPUT + text)[-1].program.bodies
    made = [b.target.name for b in c.walk(*bodies) if allocates(b.operator) and b.arguments]
    assert len([name for name in made if name not in ("data", "v")]) <= 2, made  # With the literal of the input.


@pytest.mark.parametrize(
    "text",
    [
        # The second loop reads another turn's item, or needs the whole of the first.
        "let w = Array.map exp v in print (Array.mapi (fun i x -> x + w.(n - 1 - i)) w).(k)",
        # Either may fail, and the first must be the one that does.
        "let w = Array.init n (fun i -> v.(i + k)) in print (Array.mapi (fun i x -> x + v.(i - 1)) w).(0)",
        # Both print, or the second writes what the first reads.
        "let w = Array.map (fun x -> print x; x) v in Array.iter print w",
        "let w = Array.init n (fun i -> v.(0) + v.(i)) in Array.iteri (fun i x -> v.(i) <- x) w; print v.(k)",
        # The same, through another name for the array.
        "let u = if k > 0 then v else Array.make n 1.0 in print k;"
        "let w = Array.init n (fun i -> u.(0)) in Array.iteri (fun i x -> v.(i) <- x + 1.0) w; print v.(k)",
        # Something between them writes what the first has read, and the second reads.
        "let w = Array.map exp v in v.(k) <- 9.0; print (Array.map2 (+) w v).(k)",
        # The first writes the item that the second reads, but a later turn writes it again.
        "let w = Array.make n 0.0 in for i = 0 to n - 1 do w.(i / 2) <- 7.0; w.(i) <- 1.0 done; print (sum w)",
        # A user's loop that counts down keeps its order.
        "let w = Array.map exp v and s = ref 0.0 in for i = n - 1 downto 0 do s := !s + w.(i) done; print !s",
    ],
)
def test_loops_that_must_stay_apart(text):
    assert compared(text)[0] == 0


def test_a_backward_pass_waits_for_an_adjoint_that_needs_the_sum():
    text = "let f v = let s = sum (Array.map sin v) in s * s ;; print (grad f v).(k)"
    compared(text)
    assert outcome(steps(INPUT + text)[-1].program, ["", "1", "0"], 9).output.split()[1][:12] == "0.8414709848"


def ended(text, n=4, k=0):
    return outcome(steps(INPUT + text)[-1].program, ["", str(n), str(k)], 1000)


SINES = "let u = Array.init n (fun i -> sin v.(i + k)) in "
DOWN = "let u = Array.map exp v in for i = Array.length v - 1 downto 0 with s = -3000.0 do"


@pytest.mark.parametrize(
    ("text", "k", "index"),
    [
        # The first loop fails in its last turn, and the second would in an earlier one.
        (f"print (grad (fun v -> {SINES} sum_over n (fun i -> u.(i) * v.(9 * i))) v)", 1, 4),
        # The backward pass of the second has no check, so it must not run before it.
        (f"print (grad (fun v -> {SINES} sum_over n (fun i -> u.(i) + v.(9 * i))) v)", 0, 9),
        # A loop that counts down fails in its highest turn, though it has a gradient in it or one follows.
        (f"print ({DOWN} s + (grad (fun v -> v.(9 * i) * u.(i)) v).(0) done)", 0, 27),
        (f"print (grad (fun v -> {DOWN} s + sin u.(i) * v.(9 * i) done) v)", 0, 27),
    ],
)
def test_a_loop_that_is_fused_with_a_backward_pass_fails_as_it_did(text, k, index):
    compared(text)
    assert f"index {index} is out of bounds" in str(ended(text, k=k).error)


@pytest.mark.parametrize(
    "text",
    [
        f"print (value_and_grad (fun v -> {DOWN} s + u.(i) * u.(i) done) v |> fun (y, d) -> print y; d)",
        f"print ({DOWN} let y = u.(i) in s + (grad (fun a -> sum (Array.map (fun x -> x * y * y) a)) v).(i) done)",
    ],
)
def test_a_sum_of_the_user_keeps_its_order_beside_a_gradient(text):
    squares = [math.exp(x) * math.exp(x) for x in (0.5, -1.0, 2.0, 4.0)]
    down = ((-3000.0 + squares[3] + squares[2]) + squares[1]) + squares[0]
    assert down != ((-3000.0 + squares[0] + squares[1]) + squares[2]) + squares[3]
    assert float(ended(text).output.split()[1]) == down
