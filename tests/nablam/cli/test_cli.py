import os
import re
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

from nablam.passes.ad import STRATEGIES


def on_terminal(*words, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"} | variables
    child = pexpect.spawn(sys.executable, ["-m", "nablam", *words], env=environment, encoding="utf-8", timeout=120)
    return child.read()


def test_options_stand_before_or_after_the_file(command):
    assert command("--ad", "ref", "layers.nab") == command("run", "layers.nab", "--pure") == (0, "2.0\n", "")


def test_pure_makes_no_ref(command):
    program = "let r = ref 1 in for i = 1 to 3 do r := !r * i done; !r"
    assert "refs: 0\n" in command("eval", "--stats", "--pure", program).err
    assert "refs: 1\n" in command("eval", "--stats", "--until", "mono", program).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("verfy layers.nab", "did you mean `verify`?"),
        ("absent.nab", "cannot read absent.nab"),
        ("layers.nab --until lifted", "no stage `lifted`; it has parse, mono"),
        ("dump layers.nab --json --diff", "choose one of"),
        ("dump layers.nab --after parse --diff", "needs a stage after `parse`"),
        ("dump layers.nab --only los", "did you mean `loss`?"),
        ("dump layers.nab --html absent/out.html", "cannot write absent/out.html"),
        ("dump layers.nab --html layers.nab", "would write over"),
        ("layers.nab --backend c --until lift", "only the last stage"),
    ],
)
def test_a_wrong_request_gets_one_line_and_loses_nothing(command, words, message):
    status, out, err = command(*words.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert Path("layers.nab").read_text().startswith("let scale")


def test_the_c_back_end(c_compiler, command):
    assert command("layers.nab", "--backend", "c") == (0, "2.0\n", "")
    assert command("verify", "layers.nab", "--backend", "c").out.endswith("\nc: ok\n")


def test_the_stage_c_needs_no_compiler(command, monkeypatch):
    monkeypatch.setenv("CC", "/absent/cc")
    assert command("dump", "layers.nab", "--backend", "c", "--list").out.split()[-1] == "c"
    assert command("dump", "layers.nab", "--after", "c").out.startswith("/* ==== c ==== */\n\n#include")
    status, _, err = command("layers.nab", "--backend", "c")
    assert (status, "/absent/cc" in err) == (2, True)


def test_verify_counts_the_last_stage_alone(command):
    assert command("verify", "layers.nab", "--stats").err == command("layers.nab", "--stats").err


def test_compare_has_a_row_for_each_strategy(command):
    status, out, _ = command("compare", "layers.nab")
    rows = {row[0]: row[1:] for row in map(str.split, out.splitlines()[1:])}
    assert (status, list(rows)) == (0, [strategy for strategy in STRATEGIES if strategy != "auto"])
    assert {row[0] for row in rows.values()} == {"yes"}
    assert rows["ref"][2:5] == re.findall(r"\d+", command("layers.nab", "--ad", "ref", "--stats").err)


def test_compare_says_why_a_strategy_does_not_apply(command):
    Path("nth.nab").write_text("let rec nth n x = if n = 0 then exp x else diff (nth (n - 1)) x ;; print (nth 2 0.0)")
    status, out, _ = command("compare", "nth.nab")
    assert status == 0
    assert re.search(r"^ref +- +nth.nab:1:\d+: .*reach itself", out, re.MULTILINE)
    assert re.search(r"^tower +yes", out, re.MULTILINE)


def test_compare_fails_when_a_strategy_differs(command):
    """Under `cps` the tape is the call stack, so this loop passes the limit."""
    Path("loop.nab").write_text("print (grad (fun x -> iterate 200 sin x) 1.0)")
    status, out, err = command("compare", "loop.nab", "--max-depth", 50)
    assert (status, err) == (1, "the output under cps differs from the reference\n")
    assert re.search(r"^cps +NO .*recursion", out, re.MULTILINE)


@pytest.mark.parametrize("words", [["dump", "layers.nab"], ["eval", "while true do print 1 done"]])
def test_a_closed_pipe_ends_quietly(command, words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "nablam", *words], stdout=writer, stderr=subprocess.PIPE, timeout=120)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize(("closing", "expected"), [(">&-", b""), ("2>&-", b"2\n")])
def test_a_closed_stream_is_no_fault(closing, expected):
    script = f'"$0" -m nablam eval "1 + 1" {closing}'
    done = subprocess.run(["sh", "-c", script, sys.executable], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, expected, b"")


def test_trap_nan_names_the_operation(command):
    assert command("eval", "1.0 + log (-1.0)").out == "nan\n"
    status, _, err = command("eval", "--trap-nan", "1.0 + log (-1.0)")
    assert (status, err.startswith("<eval>:1:7: runtime error")) == (1, True)


def test_colour_is_for_terminals(command):
    words = "dump", "layers.nab", "--after", "parse"
    plain, coloured = command(*words).out, on_terminal(*words)
    assert "\x1b" not in plain + on_terminal(*words, NO_COLOR="1")
    assert re.search(r"\x1b\[\d+mlet", coloured)
    assert re.sub(r"\x1b\[[\d;]*m|\r", "", coloured) == plain


def test_progress_is_for_terminals(command):
    words = "verify", "layers.nab", "--until", "mono"
    assert command(*words) == (0, "parse: ok\nmono: ok\n", "")
    assert "checking mono" in on_terminal(*words)


def test_eval_imports_nothing_slow():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "nablam", "eval", "1"], capture_output=True)
    loaded = set(re.findall(r"\| +(\w+)", done.stderr.decode()))
    assert "lark" in loaded
    assert not loaded & {"rich", "pygments", "prompt_toolkit", "numpy", "ctypes"}
