"""Which checkpoints recompute. `work` does n sines, so each run of it again costs n more float operations."""

import math
from functools import cache

import pytest
from support import REVERSE_MODES, counted, dump, failure, output, stage

RECOMPUTED = {
    "captured array": "let a = Array.init 3 (fun i -> float i) in checkpoint (fun x -> work (a.(1) * x)) x",
    "captured active array": "let a = Array.init 3 (fun _ -> x) in checkpoint (fun () -> work a.(1)) ()",
    "captured ref that is only read": "let k = ref 1.0 in checkpoint (fun x -> work (!k * x)) x",
    "local ref": "checkpoint (fun x -> let r = ref x in r := work !r; !r) x",
    "counts its calls": "let k = ref 0 in let y = checkpoint (fun x -> incr k; work (float !k * x)) x in y * float !k",
    "fills a fresh array": "(checkpoint (fun v -> let w = Array.make 1 0.0 in w.(0) <- work v.(0); w) [|x|]).(0)",
}
PLAIN = {
    "prints": ('checkpoint (fun x ->\nprint_string ""; work x) x', "it does input or output"),
    "writes outside": (
        "let r = ref 0.0 in checkpoint (fun x ->\nr := work x) x; !r",
        "a cell that it shares is written",
    ),
    "reads what is written later": (
        "let a = [|x|] in let y = checkpoint (fun () -> work a.(0)) () in\na.(0) <- 9.0; y",
        "a cell that it shares is written",
    ),
}


def program(body):
    """The body starts on line 3."""
    start = "let n = int_of_string Sys.argv.(1)\nlet work x = iterate n sin x"
    return f"{start}\nlet f x = {body}\n;; let (y, d) = value_and_grad f 1.0 in assert (y = y); print d"


def slope(n):
    x, product = 1.0, 1.0
    for _ in range(n):
        x, product = math.sin(x), product * math.cos(x)
    return product


@cache
def operations_a_sine(body, ad):
    compiled, totals = stage(program(body), ad=ad), []
    for n in (10, 20):
        printed, counts = counted(compiled, n)
        assert float(printed) == pytest.approx(slope(n))
        totals.append(counts["float_ops"])
    return (totals[1] - totals[0]) / 10


def extra_runs(body, ad):
    return operations_a_sine(body, ad) - operations_a_sine("work x", ad)


@pytest.mark.parametrize("ad", REVERSE_MODES)
@pytest.mark.parametrize("name", RECOMPUTED)
def test_it_runs_again_where_nothing_could_notice(name, ad):
    assert extra_runs(RECOMPUTED[name], ad) == 1


@pytest.mark.parametrize("ad", REVERSE_MODES)
def test_each_checkpoint_around_it_runs_it_again(ad):
    used = "let used f x = let y = checkpoint f x in assert (y = y); y in "  # A run that nothing needs is dropped.
    assert extra_runs(used + "used (used (used work)) x", ad) == 3


@pytest.mark.parametrize("ad", REVERSE_MODES)
def test_a_step_that_fills_a_fresh_array_runs_again_in_a_loop(ad):
    step = "(fun v -> let w = Array.make 1 0.0 in w.(0) <- (if i = 2 then work v.(0) else v.(0)); w)"
    assert extra_runs(f"let v = ref [|x|] in for i = 1 to 3 do v := checkpoint {step} !v done; !v.(0)", ad) == 1


@pytest.mark.parametrize("ad", REVERSE_MODES)
@pytest.mark.parametrize("name", PLAIN)
def test_it_is_a_plain_call_where_a_second_run_would_show(name, ad):
    assert extra_runs(PLAIN[name][0], ad) == 0


@pytest.mark.parametrize(("name", "ad"), [(name, "auto") for name in PLAIN] + [("prints", "tower")])
def test_the_dump_and_the_run_say_where_and_why(name, ad, command, tmp_path):
    body, why = PLAIN[name]
    place = f"test.nab:3:{len('let f x = ') + body.index('checkpoint') + 1}:"
    said = f"this checkpoint is a plain call, and saves no memory: {why} at test.nab:4:1"
    assert dump(program(body), "ad", ad=ad).splitlines()[1].startswith(f"(* {place} {said}")
    (tmp_path / "test.nab").write_text(program(body))
    assert command("run", "--ad", ad, "test.nab", 1).err.startswith(f"{place} warning: {said}")


def test_the_dump_has_no_note_for_one_that_recomputes():
    assert stage(program(RECOMPUTED["captured array"]), "ad").warnings == ()


@pytest.mark.parametrize("ad", REVERSE_MODES)
def test_random_numbers_are_drawn_again_as_they_were(ad):
    """The slope of x times three draws is their product, and the draw after the gradient is the fourth."""
    text = """
    let draws = Random.init 1; List.init 4 (fun _ -> Random.float 1.0)
    let step x = x * Random.float 1.0
    let slope = Random.init 1; grad (fun x -> checkpoint (fun x -> checkpoint step (step x)) (checkpoint step x)) 1.0
    let () = List.iter print (slope :: Random.float 1.0 :: draws)"""
    slope, after, *draws = map(float, output(text, ad=ad).split())
    assert (slope, after) == (pytest.approx(math.prod(draws[:3])), draws[3])
    assert stage(text, "ad", ad=ad).warnings == ()


KNOT = """type t = Nil | Node of float * t array
let make x =
  let a = [|Nil; Nil|] and leaf = Node (1.0, [|Nil|]) in
  let node = Node (x * x, [|leaf; Node (x, [|leaf; Node (x, a)|])|]) in
  a.(1) <- {}; node
let () = print (grad (fun x -> match checkpoint make x with Node (v, _) -> v | Nil -> 0.0) 3.0)"""


@pytest.mark.parametrize("ad", ["auto", "tower"])
def test_a_result_with_a_cycle_is_an_error_and_one_with_shared_parts_is_none(ad):
    error = failure(KNOT.format("node"), ad=ad)
    assert (error.kind, error.span.line, "has a cycle" in error.message) == ("derivative", 6, True)
    assert output(KNOT.format("leaf"), ad=ad) == "6.0"
