"""The line editor of the REPL: history, colours, completion, and an Enter that knows when an entry is whole."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from platformdirs import user_state_path
from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session, get_app
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.shortcuts import CompleteStyle
from prompt_toolkit.styles import Style

from nablam.repl.entries import entries, goes_on, is_ready
from nablam.terminal.highlight import KEYWORDS, NablamLexer

# The terminal's own colours, which suit its background.
_COLOURS = {
    "pygments.keyword": "ansiblue bold",
    "pygments.keyword.type": "ansicyan nobold",
    "pygments.name.function": "ansigreen",
    "pygments.name.class": "ansicyan",
    "pygments.literal.number": "ansimagenta",
    "pygments.literal.string": "ansiyellow",
    "pygments.comment": "ansibrightblack",
}


class NameCompleter(Completer):
    """Completes commands, the file of `:load`, and otherwise the names that `in_scope` gives at that moment."""

    def __init__(self, commands: Iterable[str], in_scope: Callable[[], Iterable[str]]) -> None:
        self.commands, self.in_scope = [f":{name}" for name in commands], in_scope

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor.lstrip()
        if path := re.fullmatch(r':l\w*\s+"?(.*)|#use\s*"([^"]*)', before):
            yield from PathCompleter(expanduser=True).get_completions(
                Document(path[1] or path[2] or ""), complete_event
            )
            return
        is_command = re.fullmatch(r":\w*", before)
        word = before if is_command else re.split(r"[^\w'.]", before)[-1]
        for name in sorted(self.commands if is_command else {*self.in_scope(), *KEYWORDS}):
            if word and name.startswith(word):
                yield Completion(name, -len(word))


@contextmanager
def line_editor(completer: Completer) -> Iterator[Callable[[], str]]:
    """A function that reads what is typed or pasted. It gives nothing on Ctrl-C, and raises EOFError on Ctrl-D."""

    def read() -> str:
        try:
            return editor.prompt()
        except KeyboardInterrupt:
            return ""

    output = create_output(always_prefer_tty=True)
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # Only menus need the cursor's row, and some terminals never tell it.
    with create_app_session(output=output):
        editor: PromptSession[str] = PromptSession(
            "∇ ",
            multiline=True,
            prompt_continuation="· ",
            lexer=PygmentsLexer(NablamLexer),
            style=Style.from_dict(_COLOURS),
            include_default_pygments_style=False,
            history=_history(),
            completer=completer,
            complete_style=CompleteStyle.READLINE_LIKE,
            key_bindings=_keys(),
        )
        yield read


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def _(event: KeyPressEvent) -> None:
        # Where a terminal does not mark a paste, it shows as keys that are already waiting.
        waiting = "".join(key.data for key in event.app.key_processor.input_queue)
        text, following = event.current_buffer.text, re.split(r"[\r\n]", waiting.lstrip("\r\n"))[0]
        *_, last = "", *entries(text.split("\n"))
        if not is_ready(text) or (following.strip() and goes_on(last.split("\n"), following)):
            event.current_buffer.newline(copy_margin=False)
        else:
            event.current_buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.newline(copy_margin=False)

    @keys.add("tab", filter=Condition(lambda: not get_app().current_buffer.document.current_line_before_cursor.strip()))
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("  ")

    return keys


class _SavedHistory(FileHistory):
    def store_string(self, string: str) -> None:
        try:
            super().store_string(string)
        except OSError as failure:  # A disk that has filled up must not cost the session.
            print(f"\rthis entry was not saved in the history: {failure}", file=sys.stderr)


def _history() -> History:
    try:
        path = user_state_path("nablam", ensure_exists=True) / "history"
        path.open("ab").close()
    except OSError as failure:
        print(f"history will not be saved: {failure}", file=sys.stderr)
        return InMemoryHistory()
    return _SavedHistory(path)
