import pytest
from support import output, stage, steps

from nablam.cli.verify import outcome
from nablam.lang import core as c
from nablam.lang.types import BOOL, INT, UNIT, arrow
from nablam.runtime.machine import MAX_DEPTH

TEXT = """let square x = x * x
let flip () = shift (fun k -> k 1; k 2)
let indirect x = x + flip ()
let delimited x = reset (fun () -> print (indirect (square x)))
let at_three f = f 3
let () = delimited (at_three square); reset (fun () -> print (at_three indirect))"""


def signatures(text, name):
    return [(f.parameters, f.result) for f in c.all_functions(stage(text, "cps")) if f.name == name]


def test_a_program_without_a_shift_is_untouched():
    assert "cps" not in [step.name for step in steps("let () = print (List.map sin [1.0])")]


def test_no_shift_or_reset_is_left():
    assert not c.primitives_in(*stage(TEXT, "cps").bodies) & {"shift", "reset"}
    assert output(TEXT, "cps").split() == ["82", "83", "4", "5"]


def test_a_function_that_can_meet_a_shift_takes_a_continuation():
    assert signatures(TEXT, "indirect") == [((INT, arrow([INT], UNIT)), UNIT)]


def test_only_code_that_may_have_no_reset_takes_a_flag():
    text = """let flip b = if b then shift (fun k -> (k 1 : int)) else 2
              let () = print (reset (fun () -> flip true), flip false)"""
    assert signatures(text, "flip") == [((BOOL, arrow([INT], INT), BOOL), INT)]
    assert output(text, "cps") == "(1, 2)"
    assert "ref" not in c.primitives_in(*stage(text, "cps").bodies)


def test_other_functions_stay_direct_even_if_they_hold_a_reset():
    assert signatures(TEXT, "square") == [((INT,), INT)]
    assert signatures(TEXT, "delimited") == [((INT,), UNIT)]


def test_each_use_of_a_higher_order_function_is_judged_alone():
    assert sorted(result for _, result in signatures(TEXT, "at_three")) == [INT, UNIT]


def test_only_a_loop_that_can_meet_a_shift_becomes_a_function():
    text = """let () = reset (fun () ->
                for i = 1 to 2 do for j = 2 downto 1 do print_int j done; shift (fun k -> k (); k ()) done)"""
    assert [b.operator for b in c.walk(*stage(text, "cps").bodies) if isinstance(b.operator, c.For)] == [c.For(-1)]
    assert output(text, "cps") == "212121"


def test_a_loop_of_shifts_that_resume_last_takes_constant_depth():
    text = "let () = reset (fun () -> for i = 1 to 1000 do shift (fun k -> k ()) done; print 1)"
    assert output(text, max_depth=20) == "1"


STRAYS = {
    "no reset": "print (stray 1.0)",
    "its reset has returned": "let later = ref sin in reset (fun () -> later := stray); print (!later 1.0)",
    "in the library": "print (List.map stray [1.0])",
    "across vjp": "reset (fun () -> print (grad stray 1.0))",
    "across jvp": "reset (fun () -> print (diff stray 1.0))",
}


@pytest.mark.parametrize("ad", ["auto", "cps", "tower"])
@pytest.mark.parametrize("case", STRAYS)
def test_a_stray_shift_is_located_at_every_stage(case, ad):
    text = f"let stray x =\n  x * shift (fun k -> k 2.0)\nlet () = {STRAYS[case]}"
    for step in steps(text, ad=ad, pure=True):
        error = outcome(step.program, [], MAX_DEPTH).error
        assert error, step.name
        assert (error.kind, error.span.source.name, error.span.line) == ("runtime", "test.nab", 2), step.name
        assert "no `reset`" in error.message
