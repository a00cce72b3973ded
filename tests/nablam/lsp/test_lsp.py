"""The server, through the protocol."""

import json
import subprocess
import sys
from itertools import count
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest
from support import ROOT

pytest.importorskip("pygls")

TEXT = """type point = { x : float; y : float }
exception Far of float
module Vec = struct let scale k p = { p with x = k * p.x } end
let size (p : point) = let total = p.x + p.y in if total > 9.0 then raise (Far total) else total
let () = print ("😀", grad size (Vec.scale 2.0 { x = 1.0; y = 2.0 }))
"""


class Editor:
    def __init__(self, folder):
        self.uri, self.numbers = (folder / "main.nab").as_uri(), count(1)
        command = [sys.executable, "-m", "nablam", "lsp"]
        self.server = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT)
        self.ask("initialize", processId=None, rootUri=None, capabilities={})
        self.send("initialized")
        self.send(
            "textDocument/didOpen", textDocument={"uri": self.uri, "languageId": "nablam", "version": 0, "text": ""}
        )
        self.receive()

    def send(self, method, number=None, **params):
        body = json.dumps(
            {"jsonrpc": "2.0", "method": method, "params": params or None} | ({"id": number} if number else {})
        )
        self.server.stdin.write(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())
        self.server.stdin.flush()

    def receive(self):
        headers = dict(line.decode().split(": ") for line in iter(self.server.stdout.readline, b"\r\n"))
        return json.loads(self.server.stdout.read(int(headers["Content-Length"])))

    def ask(self, method, **params):
        self.send(method, next(self.numbers), **params)
        return self.receive()["result"]

    def type(self, text):
        """The diagnostics, each as its line, its first column, its severity and its message."""
        self.text, document = text, {"uri": self.uri, "version": next(self.numbers)}
        self.send("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])
        found = self.receive()["params"]["diagnostics"]
        return [
            (d["range"]["start"]["line"], d["range"]["start"]["character"], d["severity"], d["message"]) for d in found
        ]

    def at(self, what, before):
        """Ask about the place just after the text `before`."""
        *lines, last = self.text[: self.text.index(before) + len(before)].split("\n")
        position = {"line": len(lines), "character": len(last.encode("utf-16-le")) // 2}
        return self.ask(f"textDocument/{what}", textDocument={"uri": self.uri}, position=position)


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    editor = Editor(folder := tmp_path_factory.mktemp("project"))
    editor.folder = folder
    with editor.server:
        yield editor
        editor.ask("shutdown")
        editor.send("exit")
    assert editor.server.returncode == 0


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_errors_and_warnings_follow_the_typing(editor, line_end):
    text = 'let a = ("😀", 1 + true)\nlet b = (2\nlet c = match a with [] -> b\nlet d = "x" ^ 1.0'
    found = editor.type(text.replace("\n", line_end))
    assert [each[:3] for each in found] == [(0, 19, 1), (1, 8, 1), (3, 14, 1)]
    assert found[2][3].startswith("`^` takes a string, but this is a float\nhint: ")
    assert [each[:3] for each in editor.type("let f = function [] -> 0")] == [(0, 8, 2)]
    assert editor.type(TEXT) == []


@pytest.mark.parametrize(
    ("before", "shown"),
    [
        ("let si", "size : point -> float"),
        ("if to", "total : float"),
        ("= p.", "x : float"),
        ('"😀", ', "grad : (point -> float) -> point -> point\n```\n`grad f x`: the gradient"),
    ],
)
def test_hover(editor, before, shown):
    editor.type(TEXT + "let broken = (")
    assert shown in editor.at("hover", before)["contents"]["value"]


@pytest.mark.parametrize(
    ("before", "line", "starts"),
    [
        ("else ", 3, "total = "),
        ("grad ", 3, "size (p"),
        ("(Vec.s", 2, "scale k"),
        ("+ p.", 0, "y : float"),
        ("raise (", 1, "exception Far"),
        ("(p : ", 0, "point = "),
    ],
)
def test_definition(editor, before, line, starts):
    editor.type(TEXT)
    start = editor.at("definition", before)["range"]["start"]
    assert start["line"] == line
    assert TEXT.split("\n")[line][start["character"] :].startswith(starts)


def test_a_cursor_at_the_end_of_a_word_means_that_word(editor):
    editor.type("let total = 1.0\nlet twice = sin total + (2.0 * total)")
    for before in ("sin total", "* total"):
        assert "total : float" in editor.at("hover", before)["contents"]["value"]
        assert editor.at("definition", before)["range"]["start"] == {"line": 0, "character": 4}


def test_a_definition_may_be_in_another_file_or_the_library(editor):
    (editor.folder / "other.nab").write_text("let far = 1\nlet wrong = far ^ true")
    assert [each[:3] for each in editor.type('\n#use "other.nab"\nlet x = List.rev [far]')] == [(1, 0, 1)]
    for before, starts in (("rev [", "let far"), ("= List.", "let List.rev ")):
        found = editor.at("definition", before)
        lines = Path(unquote(urlparse(found["uri"]).path)).read_text(encoding="utf-8").split("\n")
        assert lines[found["range"]["start"]["line"]].startswith(starts)


@pytest.mark.parametrize(
    ("typed", "offered", "not_offered"),
    [
        ("wei", {"weight", "size", "grad", "Vec", "List", "Far", "match"}, {"scale"}),
        ("Vec.", {"scale"}, {"size"}),
        ("List.ma", {"map", "rev"}, {"grad"}),
        ("weight.", {"x", "y"}, {"size"}),
    ],
)
def test_completion_in_an_unfinished_definition(editor, typed, offered, not_offered):
    editor.type(f"{TEXT}let f weight = (1 + {typed}")
    names = {item["label"] for item in editor.at("completion", f"1 + {typed}")}
    assert offered <= names
    assert not names & not_offered


def test_the_program_never_runs(editor):
    path = editor.folder / "written.txt"
    assert editor.type(f'let () = close_out (open_out "{path}"); while true do () done') == []
    assert not path.exists()
