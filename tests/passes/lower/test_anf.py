from support import output, stage

from nablam.lang import core as c
from nablam.lang.core import Match, all_functions, walk


def operators(text):
    return [binding.operator for binding in c.walk(*stage(text, "anf").bodies)]


def test_bindings_are_flat_and_in_the_order_of_evaluation():
    main = stage("let _ = (let a = (let b = sin 1.0 in cos b) in tan a) + exp 2.0 * log 3.0", "anf").main
    assert [binding.operator.name for binding in main.bindings] == ["sin", "cos", "tan", "exp", "log", "*.", "+."]


def test_all_arguments_run_before_a_curried_function_does():
    text = """let say s x = print_string s; x
              let f a = print_string "1"; fun b -> print_string "2"
              let () = (say "f" f) (say "a" 0) (say "b" 0)"""
    assert output(text, "anf") == "fab12"


def test_a_nested_pattern_becomes_matches_of_one_constructor_each():
    text = "let f x = match x with Some (Some (Some n)) -> n | _ -> 0 let _ = f None"
    assert sum(isinstance(operator, c.Match) for operator in operators(text)) == 3


def test_loops_stay_loops():
    text = "let _ = for i = 3 downto 1 do while false do () done done; [|for i < 2 -> i|]"
    assert operators(text) == [c.For(-1), c.While(), c.Generate()]


def test_the_second_operand_of_a_connective_runs_only_if_needed():
    text = "let () = print (false && 1 / 0 = 0, true || 1 / 0 = 0)"
    assert not {c.Prim("&&"), c.Prim("||")} & set(operators(text))
    assert output(text, "anf") == "(false, true)"


def test_a_call_at_the_end_of_a_branch_is_a_tail_call():
    text = "let rec down n = match n with 0 -> true | _ -> n > 0 && down (n - 1) let () = print (down 1000)"
    assert output(text, "anf", max_depth=20) == "true"


def test_a_wide_record_is_opened_once_for_the_code_below():
    labels = [f"f{i}" for i in range(40)]
    text = f"""type r = {{{"; ".join(f"mutable {label} : float" for label in labels)}}}
        let total r = (if r.f0 > 0.0 then r.f1 <- r.f2 * r.f3); {" + ".join(f"r.{label}" for label in labels)}
        let slopes = grad total {{{"; ".join(f"{label} = 2.0" for label in labels)}}}
        let () = print (slopes.f0, slopes.f1, slopes.f2)"""
    assert output(text) == "(1.0, 0.0, 3.0)"
    (body,) = [body for function, body in all_functions(stage(text, "anf")).items() if function.name == "total"]
    assert sum(isinstance(binding.operator, Match) for binding in walk(body)) == 1
