from support import ROOT, output, stage

from nablam.lang import core as c
from nablam.lang.types import INT, Type, holding


def example(name):
    return stage((ROOT / "examples/defunctionalization" / name).read_text(encoding="utf-8"), "defun")


def test_four_lambdas_that_meet_become_one_recursive_type_and_one_apply():
    program = example("1_closures.nab")
    ((name, variant),) = [(n, v) for n, v in program.variants.items() if len(v.constructors) == 4]
    fn = Type(name)
    fields = {constructor.name: constructor.fields for constructor in variant.constructors}
    assert fields == {"Const": (INT,), "AddSquare": (), "AddThree": (INT,), "Point": (fn,)}
    applies = [f.parameters for f in program.functions if f.name.startswith("apply") and f.parameters[0] == fn]
    assert applies == [(fn, INT, INT)]


def test_lambdas_of_one_type_that_never_meet_get_types_of_their_own():
    sets = [{each.name for each in variant.constructors} for variant in example("4_flow.nab").variants.values()]
    assert {"Const", "AddSquare"} in sets
    assert {"AddThree", "Subtract"} in sets


def test_no_function_type_is_left_inside_data_or_cells():
    text = """type box = Box of (int -> int) list
              let cell = ref [|Box [abs; (fun x -> x + 1); max 7]|]
              let () = match !cell.(0) with Box fs -> print (List.map (fun f -> f (-2)) fs)"""
    program = stage(text, "defun")
    assert not any(map(holding(program.variants, "->"), [v.type for v in c.variables(*program.bodies)]))
    assert output(text, "defun") == "[2; -1; 7]"


def test_known_calls_stay_known():
    program = stage("let add a b = a + b let _ = add 1 (add 2 3)", "defun")
    assert [function.name for function in program.functions] == ["add"]
    assert set(program.variants) == {"list", "option"}


def test_a_call_that_no_lambda_reaches_compiles():
    text = "let () = List.iter (fun f -> print (f 1 + 1)) []; print 0"
    assert output(text, "defun") == "0"


def test_the_operand_of_a_derivative_is_a_known_function_applied_to_its_captures():
    bindings = list(c.walk(*stage("let _ = grad (if true then sin else cos) 1.0", "defun").bodies))
    (call,) = [binding for binding in bindings if binding.operator == c.Prim("vjp")]
    (closure,) = [binding for binding in bindings if isinstance(binding.operator, c.Closure | c.Apply)]
    assert closure.target is call.arguments[0]
