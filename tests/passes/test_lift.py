import pytest
from support import output, stage

from nablam.lang import core as c
from nablam.lang.types import BOOL, FLOAT, INT, STRING


def parameters(text):
    program = stage(text, "lift")
    assert not any(isinstance(binding.operator, c.Define) for binding in c.walk(*program.bodies))
    return {function.name: function.parameters for function in program.functions}


def test_captures_become_leading_parameters_and_nothing_else_does():
    text = 'let f (n : int) (unused : string) = let g x = float n * x in g let _ = f 2 "" 1.0'
    assert parameters(text)["g"] == (INT, FLOAT)


def test_a_closed_function_keeps_its_parameters():
    assert parameters("let f (n : int) = let g x = not x in g (n > 0) let _ = f 2")["g"] == (BOOL,)


def test_a_function_also_captures_what_its_callees_need():
    text = """let f (yes : string) (no : bool) =
                let rec even n = if n = 0 then yes else odd (n - 1)
                and odd n = if n = 0 then show no else even (n - 1) in
                (even 4, even 3)
              let () = print (f "yes" false)"""
    found = parameters(text)
    assert sorted(found["even"]) == sorted(found["odd"]) == [BOOL, INT, STRING]
    assert output(text, "lift") == '("yes", "false")'


def test_a_top_level_value_is_captured_like_any_other():
    text = "let count = ref 0 let tick () = incr count let () = tick (); tick (); print !count"
    assert [type_.name for type_ in parameters(text)["tick"]] == ["ref", "unit"]
    assert output(text, "lift") == "2"


def chain(length, link):
    """Each function has its own value, and reaches the one before. The last has the slope 1 + 2 + ... + length."""
    links = "".join(link.format(i=i + 1, before=i) for i in range(length))
    return f"let loss x = let f0 t = 0.0 * t in {links} f{length} 1.0 let () = print (grad loss 2.0)"


LINKS = {
    "call": "let a = {i}.0 * x in let f{i} t = f{before} t + a * t in ",
    "closure": "let a = {i}.0 * x in let f{i} t = List.hd (List.map f{before} [t]) + a in ",
    "group": "let a = {i}.0 * x in let rec f{i} t = if t > 1.0 then f{i} 1.0 else g t and g t = f{before} t + a in ",
    "nested": "let a = {i}.0 * x in let f{i} t = let g u = f{before} u + a in g t in ",
}


@pytest.mark.parametrize("kind", LINKS)
def test_parameters_do_not_add_up_along_a_chain_of_calls(kind):
    text = chain(80, LINKS[kind])
    assert max(map(len, parameters(text).values())) < 40
    assert output(text) == output(text, "lift") == "3240.0"


def test_names_do_not_grow_from_round_to_round():
    text = """let f x = let a = Array.make 3 x in
      for i = 1 to 2 do a.(i) <- a.(i - 1) * sin x; a.(0) <- a.(0) + a.(i) * a.(i) done; logsumexp a
      let () = print (grad f 0.3)"""
    assert max(function.name.count("shifted") for function in stage(text, ad="cps").functions) == 1
