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
    Path("square.nab").write_text("for i = 3 to 3 do print (float i ** 2.0, 2.0 ** float i) done")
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
        ("mono,fuse", "there is no pass `fuse`"),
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
