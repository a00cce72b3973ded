from pathlib import Path

import pytest
from support import ROOT

STRENGTH = ROOT / "examples" / "strength.py"
HEADER = """\
from nablam.lang.core import Block, Const, Prim, Program
from nablam.lang.rewrite import Rewriter
from nablam.passes.pipeline import Pass
"""


def plugin(text):
    Path("mine.py").write_text(HEADER + text)
    return "--plugin", "mine.py"


def swapping(old, new):
    return plugin(f"""
class Swap(Rewriter):
    def binding(self, binding):
        if binding.operator == Prim("{old}"):
            return self.emit(Prim("{new}"), self.arguments(binding), binding.target.type)
        return super().binding(binding)
PASSES = [Pass("swap", lambda program, _: Swap().program(program))]
""")


def test_the_worked_plugin(command):
    Path("square.nab").write_text("let x = float (Array.length Sys.argv + 2) let () = print (x ** 2.0, 2.0 ** x)")
    assert command("square.nab", "--plugin", STRENGTH).out == "(9.0, 8.0)\n"
    assert command("dump", "square.nab", "--plugin", STRENGTH, "--after", "strength").out.count(" ** ") == 1
    assert command("verify", "square.nab", "--plugin", STRENGTH).out.endswith("strength: ok\n")
    assert len(STRENGTH.read_text().splitlines()) < 40


def test_passes_run_in_the_order_given(command):
    words = "layers.nab", "--plugin", STRENGTH, "--passes", "mono,derive,anf,strength,lift,strength"
    assert command("dump", *words, "--list").out.split()[3:] == ["anf", "strength", "lift", "strength.2"]
    assert command(*words).out == "2.0\n"


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("anf", "`mono` is missing"),
        ("mono,anf", "`derive` is missing"),
        ("mono,derive,lift", "`anf` is missing"),
        ("mono,derive,anf,defun", "`lift` is missing"),
        ("mono,derive,anf,lift,ad", "`defun` is missing"),
        ("mono,derive,anf,lift,defun,oneref", "`ad` is missing"),
        ("mono,derive,anf,derive", "`derive` comes too late"),
        ("mono,melt", "there is no pass `melt`"),
    ],
)
def test_a_wrong_order_names_the_pass(command, passes, message):
    status, out, err = command("layers.nab", "--passes", passes)
    assert (status, out) == (2, "")
    assert message in err


def test_verify_finds_a_pass_that_changes_the_meaning(command):
    status, out, err = command("verify", "layers.nab", *swapping("sin", "cos"), "--passes", "mono,derive,anf,swap,lift")
    assert (status, out.splitlines()[-1]) == (1, "anf: ok")
    assert err.startswith("the stage `swap` differs: line 1 of the output is") and err.endswith("not 2.0\n")


def test_an_ill_typed_result_never_runs(command):
    status, out, err = command("layers.nab", *swapping("*.", "*"))
    assert (status, out) == (1, "")
    assert "the pass `swap` is faulty: layers.nab:" in err and "of (float, float)" in err


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("lambda p, _: None", "it gave a NoneType, not a Program"),
        ("lambda p, _: {}['key']", "mine.py:4: KeyError: 'key'"),
        ("lambda p, _: Program(p.variants, {}, Block((), p.main.bindings[1:], Const(1)))", "outside its scope"),
        ("lambda p, _: p, absent=('derivative',)", "a derivative is left"),
    ],
)
def test_a_faulty_pass_is_named_with_its_fault(command, rest, message):
    status, _, err = command("layers.nab", *plugin(f"PASSES = [Pass('odd', {rest})]"), "--passes=mono,derive,anf,odd")
    assert (status, err.count("\n")) == (1, 1)
    assert err.startswith("nablam: the pass `odd` is faulty: ") and message in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def (", "mine.py:4: SyntaxError"),
        ("import absent", "mine.py:4: ModuleNotFoundError"),
        ("", "must list its passes"),
        ("PASSES = [Pass('lift', print)]", "there is a stage `lift` already"),
        ("PASSES = [Pass('a *) b', print)]", "is one word"),
        ("PASSES = [Pass('a', print, needs=('loop',))]", "'local function'"),
    ],
)
def test_a_file_that_is_no_plugin(command, text, message):
    status, out, err = command("layers.nab", *plugin(text))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


@pytest.mark.parametrize("place", ["before='ad'", "after='ad'", "before='cps'"])
def test_a_pass_stands_where_it_asks_in_every_round(command, place):
    Path("twice.nab").write_text("print (grad (grad sin) 0.0)")
    words = "twice.nab", *plugin(f"PASSES = [Pass('mine', lambda program, _: program, {place})]")
    names = command("dump", *words, "--list").out.split()
    beside = {"before='ad'": ("ad", -1), "after='ad'": ("ad", 1), "before='cps'": ("lift", -1)}[place]
    assert [names[names.index(beside[0] + count) + beside[1]] for count in ("", ".2")] == ["mine", "mine.2"]
    assert float(command(*words).out) == 0


def test_the_worked_pass_in_the_middle(command):
    Path("square.nab").write_text("print (grad (fun x -> x ** 2.0) (float (2 + Array.length Sys.argv)))")
    words = "square.nab", "--plugin", ROOT / "examples/squares_first.py"
    assert command(*words).out == "6.0\n" and "**" not in command("dump", *words, "--after", "final").out


CUBE_ROOT = "--plugin", ROOT / "examples/cube_root.py"


def test_a_primitive_has_its_slope_under_every_strategy(command):
    Path("root.nab").write_text("let x = 8.0\nlet () = print (grad cube_root x, diff (grad cube_root) x)")
    assert command("compare", "root.nab", *CUBE_ROOT).out.count(" yes ") == 4
    assert eval(command("root.nab", *CUBE_ROOT).out) == pytest.approx((1 / 12, -1 / 144))
    taylor = command("eval", *CUBE_ROOT, "(derivatives cube_root 8.0 3).(3)")
    assert float(taylor.out) == pytest.approx(10 / 27 / 256)
    assert "cube_root" in command("root.nab").err


def test_a_primitive_has_its_c_text(command, c_compiler):
    words = *CUBE_ROOT, "--backend", "c"
    Path("root.nab").write_text("print (grad cube_root (float (7 + Array.length Sys.argv)))")
    assert "cbrt(" in command("dump", "root.nab", *words, "--after", "c").out
    assert float(command("root.nab", *words).out) == pytest.approx(1 / 12)


def primitive(arguments):
    return plugin(f"from nablam.lang.primitives import Primitive\nPRIMITIVES = [Primitive({arguments})]")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("'sin', 'float -> float', abs, ('1.0',)", "has that name already"),
        ("'f', 'float ->', abs", "`float ->`"),
        ("'f', 'float array -> int', len", "a function of floats"),
        ("'f', 'float -> float', abs", "a slope for each operand"),
        ("'f', 'float -> float', abs, '1.0'", "is a tuple"),
        ("'f', 'float -> float', abs, ('z',)", "uses `z`"),
        ("'f', 'float -> float', abs, ('2 * x',)", "only floats such as 2.0"),
        ("'f', 'float -> float', abs, ('x > 0.0',)", "bool"),
    ],
)
def test_a_faulty_primitive_is_refused(command, arguments, message):
    status, _, err = command("layers.nab", *primitive(arguments))
    assert (status, err.count("\n")) == (2, 1) and message in err


def test_a_primitive_that_raises_is_a_located_error(command):
    status, _, err = command("eval", *primitive("'f', 'int -> int', lambda n: 1 // n"), "1 + f 0")
    assert status == 1 and err.startswith("<eval>:1:5: runtime error: `f` failed: mine.py:5: ZeroDivisionError")


WENGERT = ROOT / "examples/strategies/wengert.nab"


def test_the_worked_strategy(command):
    Path("rule.nab").write_text(
        "let f x = custom_vjp (fun x -> x) (fun _ _ dy -> 3.0 * dy) (x * x)\nlet () = print (grad f 2.0, diff sin 0.0)"
    )
    assert command("rule.nab", "--ad", WENGERT).out == "(12.0, 1.0)\n"
    assert "Edge" in command("dump", "rule.nab", "--ad", WENGERT, "--after", "ad").out
    assert command("compare", "layers.nab", "--ad", WENGERT).out.splitlines()[-1].split()[:2] == [str(WENGERT), "yes"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("let seed", "let sow", "it lacks `seed : context -> num -> float -> unit`"),
        ("let track", "let trace", "it must define `track`"),
        ("= !d_x\n", "= d_x\n", "`adjoint` must have the type context -> num -> float"),
        ("= ref []", "= ref 0", "type error"),
        ("let start", "let count = ref 0\nlet start", "only types and functions"),
        ("\nlet value", " let value", "starts a line"),
    ],
)
def test_a_faulty_strategy_is_refused(command, old, new, message):
    (file := Path("mine.nab").resolve()).write_text(WENGERT.read_text().replace(old, new))
    status, out, err = command("layers.nab", "--ad", file)
    assert status and not out and "mine.nab" in err and message in err
