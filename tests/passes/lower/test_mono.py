import re

from support import dump, output, stage

from nablam.lang.core import all_functions
from nablam.lang.types import BOOL, FLOAT, INT, STRING


def copies(text, name):
    """The signatures of the functions made from one definition."""
    return [(f.parameters, f.result) for f in all_functions(stage(text, "anf")) if f.origin == name]


def test_a_function_is_copied_for_each_type_and_not_for_each_call():
    text = 'let id x = x let () = print (id 1, id 2, id "a", id true)'
    assert sorted(copies(text, "id")) == sorted(((type_,), type_) for type_ in (INT, STRING, BOOL))


def test_overloaded_arithmetic_is_copied_for_each_number_type():
    text = "let half x = x / 2 let () = print (half 3, half 3.0)"
    assert sorted(copies(text, "half")) == [((FLOAT,), FLOAT), ((INT,), INT)]
    assert output(text, "mono") == "(1, 1.5)"


def test_a_higher_order_function_is_copied_for_each_use():
    assert len(copies("let twice f x = f (f x) let () = print (twice sin 1.0, twice cos 1.0)", "twice")) == 2


def test_no_type_variable_is_left_even_where_nothing_decides_one():
    text = "let size (xs : 'a list) = List.length xs let () = print (size [], size [None])"
    assert re.search(r"'[a-z]", dump(text, "parse"))
    assert not re.search(r"'[a-z]", dump(text, "mono"))
    assert output(text, "mono") == "(0, 1)"


def test_unreached_functions_go_but_unused_values_still_run():
    text = 'let unreached x = List.rev x let unused = print "ran"; 1'
    assert not re.search("unreached|rev", dump(text, "mono"))
    assert output(text, "mono") == "ran"


def test_a_ref_is_never_copied():
    text = """let count = ref 0
              let tick x = incr count; x
              let () = ignore (tick 1, tick "a"); print !count"""
    assert output(text, "mono") == "2"


def test_calls_that_pass_on_the_same_function_share_a_copy():
    chain = "let f0 g x = g x\n" + "".join(f"let f{i + 1} g x = f{i} g (f{i} g x)\n" for i in range(30))
    assert len(stage(f"{chain};; grad (f30 sin) 1.0", "mono").main.statements) == 32
