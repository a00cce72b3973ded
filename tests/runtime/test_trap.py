import pytest
from support import REVERSE_MODES, failure, output

WAYS = pytest.mark.parametrize("options", [{"until": "mono"}, *[{"ad": ad} for ad in REVERSE_MODES]], ids=str)

# In each, the same operation stands on other lines too, where it does no harm.
FORWARD = """let f x =
  let fine = log x in
  let bad = log (fine - 5.0) in
  log x * bad
let () = print "before"; print (grad f 2.0)"""

# Every value is finite. The slope of a power in its exponent takes the logarithm of the base.
SLOPE = """let f x =
  let fine = 2.0 ** x in
  let bad = (-2.0) ** x in
  fine + bad + 3.0 ** x
let () = print "before"; print (OPERATOR f 2.0)"""

# Every value is finite and no slope is nan, but two infinite adjoints cancel.
ADJOINT = """let f x =
  let fine = x * x in
  let bad = sqrt (x - 2.0) - sqrt (3.0 * x - 6.0) in
  bad + x * fine
let () = print "before"; print (grad f 2.0)"""


@WAYS
@pytest.mark.parametrize(
    "text",
    [FORWARD, SLOPE.replace("OPERATOR", "grad"), ADJOINT],
    ids=["in the forward pass", "in a slope", "in the backward pass"],
)
def test_it_stops_at_the_line_that_makes_the_nan(text, options):
    error = failure(text, trap_nan=True, **options)
    assert (error.kind, error.span.source.name, error.span.line) == ("runtime", "test.nab", 3)
    assert "nan" in error.message


@pytest.mark.parametrize("options", [{"until": "mono"}, {"ad": "auto"}, {"ad": "tower"}], ids=str)
def test_it_stops_in_forward_mode(options):
    assert failure(SLOPE.replace("OPERATOR", "diff"), trap_nan=True, **options).span.line == 3


@pytest.mark.parametrize("text", [FORWARD, SLOPE.replace("OPERATOR", "grad"), ADJOINT])
def test_without_it_the_nan_is_printed(text):
    assert output(text) == "before\nnan"


@WAYS
def test_a_zero_that_wins_and_a_nan_that_was_given_pass(options):
    text = "print (grad (fun x -> x ** 2.0 + 0.0 * sqrt (x + 3.0)) (-3.0), nan + 1.0)"
    assert output(text, trap_nan=True, **options) == "(-6.0, nan)"
