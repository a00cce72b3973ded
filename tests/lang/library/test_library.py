"""The library's tools for derivatives, where they have something to report."""

import re

import pytest
from support import failure, output


def checked(text):
    """The worst entry, its three derivatives, and what `check_grad` gives."""
    report, gap = output(text).splitlines()
    found = re.search(r"entry is (\d+), off by (\S+): reverse (\S+), forward (\S+), finite differences (\S+)", report)
    assert found[2] == gap
    return int(found[1]), [float(slope) for slope in found.groups()[2:]], float(gap)


def test_check_grad_passes_a_right_gradient():
    entry, slopes, gap = checked("print (check_grad (fun (a, v) -> a * a * v.(0) + exp v.(1)) (3.0, [|2.0; 0.0|]))")
    assert slopes == pytest.approx([[12, 9, 1][entry]] * 3)
    assert gap < 1e-8


def test_check_grad_finds_the_entry_that_a_wrong_rule_spoils():
    entry, slopes, gap = checked("""let square = custom_vjp (fun x -> x * x) (fun x _ d -> x * d)
                                    let () = print (check_grad (fun v -> v.(0) + square v.(1) + v.(2)) [|1; 3; 2|])""")
    assert (entry, slopes, gap) == (1, pytest.approx([3, 3, 6]), pytest.approx(0.5))


def test_check_grad_does_not_pass_over_a_nan():
    entry, _, gap = checked("print (check_grad (fun (a, b, c) -> a + sqrt b + abs c) (1.0, -1.0, 0.0))")
    assert (entry, str(gap)) == (0, "nan")


def test_check_grad_says_when_there_is_nothing_to_check():
    assert output("print (check_grad (fun _ -> 1.0) true)") == "check_grad: the input holds no float\n0.0"


@pytest.mark.parametrize(
    "step",
    ["2.0 * z + p", "sqrt (z - p)", "p - z"],
    ids=["diverges", "gives nan", "cycles"],
)
def test_fixed_point_says_that_it_does_not_converge(step):
    error = failure(f"let p = 1.0\nlet () = print (fixed_point (fun p z -> {step}) 0.0 p)")
    assert (error.kind, error.span.line) == ("runtime", 2)
    assert "`fixed_point` does not converge" in error.message


@pytest.mark.slow
def test_fixed_point_tells_a_slow_way_to_zero_from_an_oscillation_beside_a_large_float():
    assert output("print (fixed_point (fun a z -> a * z) 1.0 0.999)") == "0.0"
    assert "converge" in failure("print (fixed_point (fun _ (n, p) -> (n, 1.0 - p)) (1e30, 0.0) 0.1)").message


@pytest.mark.slow
def test_fixed_point_does_not_take_tiny_chaos_for_noise():
    text = "print (fixed_point (fun a (n, z) -> (n, (z + a / z) / 2.0)) (1.0, 1.0) (-1e-30))"
    assert "converge" in failure(text).message


def test_fixed_point_has_no_gradient_at_a_point_that_repels():
    text = "let f = fixed_point (fun p z -> 2.0 * z - p) 1.0\nlet () = print (OPERATOR f 1.0)"
    assert output(text.replace("OPERATOR", "")) == "1.0"
    assert "`fixed_point` does not converge" in failure(text.replace("OPERATOR", "grad")).message
