"""Which custom rules forward mode takes to be linear."""

import pytest
from support import run

NONLINEAR = {
    "clips high": "Array.map (fun d -> max (-100.0) (min 100.0 d)) dy",
    "clips low": "Array.map (fun d -> max (-0.01) (min 0.01 d)) dy",
    "clips by a branch": "Array.map (fun d -> if d > 5.0 then 5.0 else d) dy",
    "drops what is negative": "Array.map relu dy",
    "clips the norm": "Array.map (fun d -> d / max 1.0 (norm dy / 10.0)) dy",
    "clips, and then centres": "let d = Array.map (min 1.0) dy in Array.map (fun v -> v - sum d / 2.0) d",
    "rounds": "Array.map floor dy",
    "rounds finely": "Array.map (fun d -> floor (65536.0 * d) / 65536.0) dy",
    "clips beside a large slope": "[|1e6 * dy.(0); max (-1.0) (min 1.0 dy.(1))|]",
    "forgets dy": "[|1.0; 1.0|]",
}
# Each of these is the identity, so the sum of the result has the slope 2.
LINEAR = {
    "cancels": "Array.map (fun d -> 0.1 * d + 0.9 * d + (0.3 * d - 0.1 * d - 0.2 * d)) dy",
    "iterates": "let rec go d u = if abs (u - d) < 1e-9 then u else go d ((u + d) / 2.0) in "
    "Array.map (fun d -> go d 0.0) dy",
}
WAYS = pytest.mark.parametrize(
    "way", [{"until": "mono"}, {}, pytest.param({"ad": "tower"}, marks=pytest.mark.slow)], ids=str
)


def program(rule):
    return f"let () = print (diff (fun x -> sum (custom_vjp (fun v -> v) (fun _ _ dy ->\n{rule}) [|x; x|])) 1.0)"


@WAYS
@pytest.mark.parametrize("name", NONLINEAR)
def test_a_rule_that_is_not_linear_is_refused(name, way):
    error = run(program(NONLINEAR[name]), **way).error
    assert (error.kind, error.span.line) == ("derivative", 1)
    assert "not linear" in error.message


@WAYS
@pytest.mark.parametrize("name", LINEAR)
def test_rounding_and_a_tolerance_are_allowed(name, way):
    assert float(run(program(LINEAR[name]), **way).output) == pytest.approx(2.0)
