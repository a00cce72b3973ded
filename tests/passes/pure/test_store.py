import pytest
from support import dump, output, stage

from nablam.lang import core as c
from nablam.lang.types import INT, holding, tuple_of

# Each function is recursive, so that `simplify` leaves it.
TEXT = """let rec triangle n = if n = 0 then 0 else n + triangle (n - 1)
let rec reads r n = if n = 0 then !r else 1 + reads r (n - 1)
let rec writes r n = if n = 0 then !r else (r := !r + n; writes r (n / 2))
let () = let r = ref 0 in print (triangle 3, reads r 2, writes r 4, reads r 2)"""


def function(name, text=TEXT):
    (found,) = [function for function in stage(text, pure=True).functions if function.name == name]
    return found


@pytest.mark.parametrize("ad", ["auto", "ref", "cps"])
def test_no_ref_is_left(ad):
    text = "let f x = let r = ref x in for _ = 1 to 2 do r := !r * x done; !r let () = print (grad f 2.0)"
    program = stage(text, ad=ad, pure=True)
    assert not any(map(holding(program.variants, "ref"), [v.type for v in c.variables(*program.bodies)]))
    assert output(text, ad=ad, pure=True) == "12.0"


def test_a_function_that_touches_no_state_keeps_its_signature():
    assert (function("triangle").parameters, function("triangle").result) == ((INT,), INT)


def test_a_reader_takes_the_store_and_only_a_writer_returns_it():
    reads, writes = function("reads"), function("writes")
    store = reads.parameters[0]
    assert (reads.parameters, reads.result) == ((store, INT, INT), INT)
    assert (writes.parameters, writes.result) == ((store, INT, INT), tuple_of([INT, store]))
    assert output(TEXT, pure=True) == "(6, 2, 7, 9)"


def test_a_program_without_state_is_untouched():
    text = "let () = for i = 1 to 3 do print (List.init i float) done"
    assert dump(text, pure=True).splitlines()[1:] == dump(text).splitlines()[1:]


def test_only_a_loop_that_writes_becomes_a_function():
    text = "let r = ref 0 in for i = 1 to 2 do r := !r + i done; for i = 2 downto 1 do print (!r * i) done"
    loops = [b.operator for b in c.walk(*stage(text, pure=True).bodies) if isinstance(b.operator, c.For)]
    assert loops == [c.For(-1)]
    assert output(text, pure=True).split() == ["6", "3"]


def test_loops_and_tail_calls_that_write_still_take_constant_depth():
    text = """let rec down r n = if n > 0 then (incr r; down r (n - 1))
              let r = ref 0
              let () = down r 500; while !r < 1000 do incr r done; for _ = 1 to 500 do incr r done; print !r"""
    assert output(text, pure=True, max_depth=20) == "1500"
