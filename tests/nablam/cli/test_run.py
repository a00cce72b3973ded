"""What `run` and `check` say besides a program's output: traces, chains of calls, and several errors."""

import re
from pathlib import Path

import pytest

CLOSURES = """\
let sq x = x * x
let df = grad sq
let rec use n f = if n = 0 then f 2.0 else 1.0 + use (n - 1) f
let () = List.iter (fun f -> print (use 1 f)) [sq; fun x -> x]; print (df 3.0)
"""


@pytest.mark.parametrize(("stage", "closure"), [("mono", "<fun>"), ("final", "Sq")])
def test_a_trace_has_each_call_as_its_stage_sees_it(command, stage, closure):
    Path("a.nab").write_text(CLOSURES)
    status, out, err = command("a.nab", "--trace", "use", "--until", stage)
    assert (status, out) == (0, "5.0\n3.0\n6.0\n")
    assert err.splitlines()[:4] == [f"use 1 {closure}", f"  use 0 {closure}", "  = 4.0", "= 5.0"]


@pytest.mark.parametrize(("name", "advice"), [("df", "with its parameters"), ("uze", "did you mean `use`")])
def test_what_cannot_be_traced_gets_advice(command, name, advice):
    Path("a.nab").write_text(CLOSURES)
    status, out, err = command("a.nab", "--trace", name)
    assert (status, out) == (2, "") and advice in err


def calls(error):
    return re.findall(r"called from a.nab:(\d+):\d+: .*?(\d+ times|$)", error, re.MULTILINE)


@pytest.mark.parametrize("stage", ["mono", "final"])
def test_an_error_has_the_calls_that_led_there_and_counts_those_that_repeat(command, stage):
    Path("a.nab").write_text("""let item a i = a.(i)
        let last a = 2.0 * item a (Array.length a)
        let rec deep a n = if n = 0 then 1.0 + last a
                           else sin (deep a (n - 1))
        let () = print (deep [|1.0|] 500)""")
    assert calls(command("a.nab", "--until", stage).err) == [("2", ""), ("3", ""), ("4", "500 times"), ("5", "")]


@pytest.mark.parametrize("strategy", ["pullback", "cps", "ref", "tower"])
def test_an_error_in_a_backward_pass_has_each_call_once(command, strategy):
    Path("a.nab").write_text("""let odd = custom_vjp (fun x -> x) (fun _ _ g -> if g > 0.0 then failwith "no" else g)
        let helper x = 2.0 * odd x
        let loss x = helper x + 1.0
        let () = print (grad loss (float (Array.length Sys.argv)))""")
    assert [line for line, _ in calls(command("a.nab", "--ad", strategy).err) if line != "1"] == ["2", "3", "4"]


def test_check_has_the_error_of_each_definition_and_none_that_follows_from_it(command):
    Path("a.nab").write_text('let a = 1 + "x"\nlet b = a + 1\ntype t = A of flaot\nlet c = lenght [1]\nlet d = (1 +')
    status, out, err = command("check", "a.nab")
    assert (status, out) == (1, "")
    assert re.findall(r"^a.nab:(\d+):\d+: (\w+)", err, re.MULTILINE) == [
        *[(line, "type") for line in "134"],
        ("5", "syntax"),
    ]
