"""Which checkpoints recompute. `work` does n sines, so each run of it again costs n more float operations."""

import math
from functools import cache

import pytest
from support import REVERSE_MODES, counted, dump, stage

RECOMPUTED = {
    "captured array": "let a = Array.init 3 (fun i -> float i) in checkpoint (fun x -> work (a.(1) * x)) x",
    "captured active array": "let a = Array.init 3 (fun _ -> x) in checkpoint (fun () -> work a.(1)) ()",
    "captured ref that is only read": "let k = ref 1.0 in checkpoint (fun x -> work (!k * x)) x",
    "local ref": "checkpoint (fun x -> let r = ref x in r := work !r; !r) x",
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
    return f"let n = int_of_string Sys.argv.(1)\nlet work x = iterate n sin x\nlet f x = {body}\n;; print (grad f 1.0)"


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
    assert extra_runs("checkpoint (checkpoint (checkpoint work)) x", ad) == 3


@pytest.mark.parametrize("ad", REVERSE_MODES)
def test_a_step_that_fills_a_fresh_array_runs_again_in_a_loop(ad):
    step = "(fun v -> let w = Array.make 1 0.0 in w.(0) <- (if i = 2 then work v.(0) else v.(0)); w)"
    assert extra_runs(f"let v = ref [|x|] in for i = 1 to 3 do v := checkpoint {step} !v done; !v.(0)", ad) == 1


@pytest.mark.parametrize("ad", REVERSE_MODES)
@pytest.mark.parametrize("name", PLAIN)
def test_it_is_a_plain_call_where_a_second_run_would_show(name, ad):
    assert extra_runs(PLAIN[name][0], ad) == 0


@pytest.mark.parametrize(("name", "ad"), [(name, "auto") for name in PLAIN] + [("prints", "tower")])
def test_the_dump_says_where_and_why(name, ad):
    body, why = PLAIN[name]
    note = dump(program(body), "ad", ad=ad).splitlines()[1]
    assert note.startswith(f"(* The checkpoint at test.nab:3:{len('let f x = ') + body.index('checkpoint') + 1} ")
    assert f"is a plain call: {why} at test.nab:4:1" in note


def test_the_dump_has_no_note_for_one_that_recomputes():
    assert stage(program(RECOMPUTED["captured array"]), "ad").notes == ()
