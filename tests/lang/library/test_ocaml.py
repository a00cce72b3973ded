"""The programs in `ocaml/` are OCaml too, and their comments are what OCaml prints."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import failure, output, stage

from nablam.cli.verify import outcome
from nablam.runtime.machine import MAX_DEPTH

PROGRAMS = sorted(Path(__file__).with_name("ocaml").glob("*.nab"))


@pytest.fixture(params=PROGRAMS, ids=lambda path: path.stem)
def text(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return request.param.read_text(encoding="utf-8")


def wanted(text):
    return "".join(line[6:-3] + "\n" for line in text.splitlines() if line.startswith("(* => "))


def test_in_the_reference_interpreter(text):
    assert outcome(stage(text, "mono"), [], MAX_DEPTH) == (wanted(text), None)


@pytest.mark.slow
@pytest.mark.parametrize("pure", [False, True])
def test_in_the_last_stage(text, backend, pure):
    assert outcome(stage(text, pure=pure), [], MAX_DEPTH, backend) == (wanted(text), None)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("ocaml"), reason="needs `ocaml`")
def test_in_ocaml(text):
    assert subprocess.run(["ocaml", "-stdin"], input=text, capture_output=True, text=True, check=True).stdout == wanted(
        text
    )


def test_an_index_counts_code_points(backend):
    text = """let s = "aθ€😀"
              let () = print (String.length s, String.sub s 1 2, Char.code s.[3], String.map Fun.id s = s)"""
    assert outcome(stage(text), [], MAX_DEPTH, backend) == ('(4, "θ€", 128512, true)\n', None)


def test_standard_input_is_read_line_by_line(monkeypatch, tmp_path):
    (tmp_path / "in").write_text("12\nab\ncd")
    with (tmp_path / "in").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        assert (
            output("print (read_int (), input_char stdin, In_channel.input_lines stdin)", "mono")
            == """(12, 'a', ["b"; "cd"])"""
        )


def test_an_exception_that_nobody_catches_is_explained_at_the_call():
    error = failure('let t = Hashtbl.create 1\nlet () = print_int (Hashtbl.find t "key")', "mono")
    assert (error.kind, error.span.line) == ("runtime", 2)
    assert 'finds no key "key"' in error.message


def test_exit_ends_the_program_past_every_handler():
    printed, error = outcome(stage("let () = print 1; (try exit 3 with _ -> ()); print 2"), [], MAX_DEPTH)
    assert (printed, error.status) == ("1\n", 3)
