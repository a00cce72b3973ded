import pytest

from nablam.lang.diagnostics import Source
from nablam.lang.infer.survey import MOST_ERRORS, survey

# Each line that should have an error ends in `(*!*)`.
PROGRAMS = [
    "let a = 1 + true (*!*)\nlet b = a ^ a\nlet c = a 1 + b (*!*)\nlet d = nothing (*!*)",
    "let f x = (x (*!*)\nlet g = f 1\nlet h = 1 + + (*!*)\n;; print (g, missing, h) (*!*)",
    "type t = A of flaot | B (*!*)\nlet f (x : t) = x\nlet g = A 1.0\nlet h = C (*!*)",
    "type p = {x : int; y} (*!*)\nlet f r = r.x\nlet g = 1.0 ^ 2 (*!*)",
    "module M = struct\nlet a = 1 2 (*!*)\nlet b = a + true (*!*)\nlet c = 1.0\nend\nlet e = M.a ^ M.c (*!*)",
    "open Missing (*!*)\nlet a = from_there 1\nlet b = not 1.0 (*!*)",
    "let () =\nlet x = 1 in\nprint x\nlet y = ) (*!*)",
    "let rec f x = g x + true (*!*)\nand g x = f x\nlet h = f 1, g 2",
]


@pytest.mark.parametrize("text", PROGRAMS)
def test_each_error_is_reported_once(text):
    lines = [number for number, line in enumerate(text.split("\n"), 1) if line.endswith("(*!*)")]
    assert [error.span.line for error in survey(Source("test.nab", text)).errors] == lines


def test_the_number_of_errors_has_a_limit():
    assert len(survey(Source("test.nab", "let x = not 1.0\n" * 300)).errors) == MOST_ERRORS
