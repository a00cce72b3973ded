"""The read-eval-print loop and its commands."""

import os
import re
import sys
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from attrs import evolve

from nablam import driver
from nablam.driver import FaultyPass, Misuse
from nablam.driver.strategies import check_strategy
from nablam.lang import manual
from nablam.lang.diagnostics import CompilerBug, Error, Source, Span
from nablam.lang.infer.scope import Scheme
from nablam.lang.infer.typed import Typed
from nablam.lang.parse import syntax as s
from nablam.lang.parse.parser import parse
from nablam.lang.parse.sources import Unreadable, parse_with_uses, read_text
from nablam.lang.show.listing import show_program
from nablam.lang.show.printer import show_name
from nablam.lang.types import UNIT, Type, uncurry
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import PIPELINE, Options, Pass
from nablam.repl.entries import entries, is_command
from nablam.repl.session import Session, named
from nablam.runtime import memory
from nablam.runtime.display import display
from nablam.runtime.machine import Machine
from nablam.terminal.report import in_colour, report


def repl(machine: Machine, pipeline: Sequence[Pass] = PIPELINE) -> None:
    if sys.stdin is None:
        raise Unreadable("cannot read standard input: it is closed")
    state = Repl(machine, pipeline)
    with memory.rationed(), suppress(EOFError):
        _converse(state) if sys.stdin.isatty() else _read_pipe(state)


def _converse(state: "Repl") -> None:
    from importlib.metadata import version

    from nablam.repl.prompt import NameCompleter, line_editor

    def in_scope() -> list[str]:
        return [*state.session.scope.names(), *state.session.scope.constructors]

    print(f"Nablam {version('nablam')}. :help lists the commands, and Ctrl-D leaves.", flush=True)
    with line_editor(NameCompleter(COMMANDS, in_scope)) as read:
        while True:
            try:
                for entry in entries(read().split("\n")):
                    state.enter(entry)
            except KeyboardInterrupt:  # This also drops the rest of a paste.
                _complain("interrupted")


def _read_pipe(state: "Repl") -> None:
    with open(sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False) as lines:
        for entry in entries(line.rstrip("\n") for line in lines):
            try:
                state.enter(entry)
            except KeyboardInterrupt:
                _complain("interrupted")


def _complain(message: str) -> None:
    sys.stdout.flush()
    print(message, file=sys.stderr, flush=True)


class Repl:
    """A session with its settings. A command's method takes the place of what follows the command's name."""

    def __init__(self, machine: Machine, pipeline: Sequence[Pass] = PIPELINE) -> None:
        self.pipeline = pipeline
        self.session, self.options = Session(machine), Options(trap_nan=machine.trap_nan)
        self.loaded: str | None = None
        self._write, machine.write = machine.write, self.write
        self._line_is_open = False

    def write(self, text: str) -> None:
        self._line_is_open = not text.endswith("\n") if text else self._line_is_open
        self._write(text)

    def enter(self, entry: str) -> None:
        """Answer an entry, or say what is wrong with it."""
        try:
            self.answer(entry)
        except Error as error:
            report(error)
        except (Misuse, Unreadable, FaultyPass) as failure:
            _complain(f"error: {failure}")
        except MemoryError:
            _complain("error: out of memory")
        except CompilerBug as bug:
            _complain(f"a fault in the compiler, not in your program: {bug}")
        sys.stdout.flush()

    def answer(self, entry: str) -> None:
        source = Source("<repl>", entry)
        if not is_command(entry):
            return self.run([named(item) for item in parse_with_uses(source, self.session.scope.values)])
        found = re.match(r"\s*:(\?|\w*)\s*(.*?)[\s;]*$", entry)
        assert found
        name = _unique("help" if found[1] == "?" else found[1], list(COMMANDS), "command", ":")
        COMMANDS[name].run(self, Span(source, *found.span(2)))

    def run(self, items: Sequence[s.Item]) -> None:
        try:
            answers = self.session.run(items, report)
        finally:
            if self._line_is_open:  # An answer or a prompt must not be joined to what the program printed.
                self.write("\n")
        self.show_types([item for item in items if isinstance(item, s.TypeGroup | s.Exceptions)])
        for name, type_, value, layout, variants in answers:
            if name != "it" or type_ != UNIT:
                print(f"{show_name(name)} : {type_} = {display(value, layout, variants)}")

    def show_types(self, groups: Sequence[s.Item]) -> None:
        if groups:
            print(show_program(Typed(list(groups), [], self.session.library)), end="")

    def type(self, argument: Span) -> None:
        term = _expression(argument, self.session.scope.values)
        type_ = self.session.signature(term) if isinstance(term, s.Name) else self.session.type_of(term)
        print(f"{_text(argument)} : {type_}")

    def doc(self, argument: Span) -> None:
        if (written := show_name(_text(argument))) != _text(argument):  # An operator without its parentheses.
            argument = Span(Source("<repl>", written), 0, len(written))
        if not (written and isinstance(term := _expression(argument, self.session.scope.values), s.Name)):
            raise Misuse("`:doc` takes one name, as in `:doc List.map`")
        self.type(argument)
        meaning = self.session.scope.meaning(term.name)
        if isinstance(meaning, Scheme) and meaning.variable not in self.session.library.definitions:
            return print("  your own definition")
        entry = manual.entries().get(meaning if isinstance(meaning, str) else meaning.variable.name)
        print(
            f"  {entry.usage}{': ' * bool(entry.meaning)}{entry.meaning} ({entry.page})"
            if entry
            else "  see language.md"
        )

    def load(self, argument: Span) -> None:
        if not _text(argument):
            raise Misuse("`:load` needs a file")
        self.loaded = os.path.expanduser(_text(argument).strip("\"'"))
        self.reload(argument)

    def reload(self, _: Span) -> None:
        if self.loaded is None:
            raise Misuse("no file has been loaded yet")
        self.run(parse_with_uses(Source(self.loaded, read_text(self.loaded))))

    def browse(self, argument: Span) -> None:
        scope, prefix = self.session.scope, _text(argument)
        names = sorted(name for name in scope.names() if name.startswith(prefix)) if prefix else list(scope.values)
        if prefix and not names:
            raise Misuse(f"no name starts with `{prefix}`")
        self.show_types([] if prefix else self.session.current_declarations())
        for name in names:
            print(f"{show_name(name)} : {self.session.signature(s.Name(name))}")

    def dump(self, argument: Span) -> None:
        stages = "|".join(["parse", driver.FINAL, *(re.escape(each.name) for each in self.pipeline)])
        stage = re.match(rf"((?:{stages})(?:\.\d+)?)\s+", _text(argument))
        term = _expression(
            argument._replace(start=argument.start + (stage.end() if stage else 0)), self.session.scope.values
        )
        with self.session.library.solver.undone():
            typed = self.session.program(_printing(term, self.session.type_of(term)))
            steps = (
                [driver.compile_until(typed, self.options, stage[1], pipeline=self.pipeline)]
                if stage
                else driver.steps_until(typed, self.options, pipeline=self.pipeline)
            )
            text = "\n".join(map(driver.dump, steps))
        if in_colour(sys.stdout):
            from nablam.terminal.highlight import highlighted

            text = highlighted(text)
        print(text, end="")

    def time(self, argument: Span) -> None:
        items = parse_with_uses(Source("<repl>", _text(argument)), self.session.scope.values)
        if not items:
            raise Misuse("`:time` needs an expression or a definition")
        start = time.perf_counter()
        self.run([named(item) for item in items])
        print(f"time: {time.perf_counter() - start:.3f} s")

    def set(self, argument: Span) -> None:
        machine, switch = self.session.machine, ("off", "on")
        settings = {
            "ad": self.options.ad,
            "pure": switch[self.options.pure],
            "trap-nan": switch[machine.trap_nan],
            "max-depth": str(machine.max_depth),
        }
        word, *values = _text(argument).lstrip("-").replace("=", " ").split() or [""]
        if not word:
            return print("\n".join(f"{name} {value}" for name, value in settings.items()))
        value = " ".join(values)
        match _unique(word, list(settings), "setting"):
            case "ad" if value.endswith(".nab"):
                check_strategy(path := os.path.expanduser(value))
                self.options = evolve(self.options, ad=path)
            case "ad":
                self.options = evolve(self.options, ad=_unique(value, STRATEGIES, "strategy"))
            case "pure":
                self.options = evolve(self.options, pure=_unique(value or "on", switch, "value") == "on")
            case "trap-nan":
                machine.trap_nan = _unique(value or "on", switch, "value") == "on"
                self.options = evolve(self.options, trap_nan=machine.trap_nan)
            case _:
                if not re.fullmatch(r"[1-9][0-9]{0,17}", value):
                    raise Misuse("`max-depth` is a whole number above 0")
                machine.max_depth = int(value)

    def help(self, _: Span) -> None:
        print("Enter a definition or an expression, whose value becomes `it`. A command may be cut to any prefix.\n")
        for name, command in COMMANDS.items():
            print(f"  {f':{name} {command.takes}':20}{command.does}")
        print("\nTab completes, Up and Ctrl-R recall, Alt-Enter adds a line, and Ctrl-C stops an entry.")
        print("An empty line ends an entry that could go on.")

    def quit(self, _: Span) -> None:
        raise EOFError


class Command(NamedTuple):
    run: Callable[[Repl, Span], None]
    takes: str
    does: str


COMMANDS = {
    "type": Command(Repl.type, "EXPR", "the type of EXPR, which is not run (:t)"),
    "doc": Command(Repl.doc, "NAME", "the type of NAME, and what the manual says of it"),
    "load": Command(Repl.load, "FILE", "run FILE and keep its definitions"),
    "reload": Command(Repl.reload, "", "load the last file again"),
    "browse": Command(Repl.browse, "[PREFIX]", "your definitions, or every name that starts with PREFIX"),
    "dump": Command(Repl.dump, "[STAGE] EXPR", "EXPR and what it uses after STAGE, or after every stage"),
    "time": Command(Repl.time, "EXPR", "run EXPR and say how long it took"),
    "set": Command(Repl.set, "[NAME VALUE]", "show or change the settings: ad, pure, trap-nan, max-depth"),
    "help": Command(Repl.help, "", "this list"),
    "quit": Command(Repl.quit, "", "leave, as Ctrl-D does"),
}


def _unique(prefix: str, names: Sequence[str], what: str, mark: str = "") -> str:
    """The one name that starts with `prefix`. `:t` is `:type`, and `:d` is `:dump`."""
    prefix = {":t": "type", ":d": "dump"}.get(mark + prefix, prefix)
    found = [prefix] if prefix in names else [name for name in names if name.startswith(prefix)]
    if len(found) != 1:
        problem = f"say which {what}" if found else f"there is no {what} `{mark}{prefix}`"
        raise Misuse(f"{problem}; the choices are {', '.join(mark + name for name in found or names)}")
    return found[0]


def _text(span: Span) -> str:
    return span.source.text[span.start : span.end]


def _expression(argument: Span, names: Container[str] = ()) -> s.Term:
    items = parse(argument.source, argument.start, argument.end, names)
    if len(items) != 1 or not isinstance(items[0], s.Term):
        raise Error("syntax", "this command takes one expression", argument)
    return items[0]


def _printing(term: s.Term, type_: Type) -> s.Term:
    """`term` as a program that no pass can drop. A function is applied to inputs that no pass can foresee."""
    parameters, result = uncurry(type_)
    positions = count(1)

    def unknown(type_: Type) -> str:
        match type_.name:
            case "*":
                return f"({', '.join(map(unknown, type_.arguments))})"
            case "array" | "list":
                return f"({type_.name.title()}.init {unknown(Type('int'))} (fun _ -> {unknown(type_.arguments[0])}))"
            case "unit":
                return "()"
            case "string":
                return f"Sys.argv.({next(positions)})"
            case "bool":
                return f'(Sys.argv.({next(positions)}) = "true")'
            case name if name in ("int", "float") or type_.is_variable:
                return f"({'int' if name == 'int' else 'float'}_of_string Sys.argv.({next(positions)}))"
        raise Misuse(f"`:dump` cannot make up an argument of type `{type_}`: apply the function to one")

    arguments = [Source("<repl>", unknown(parameter)) for parameter in parameters]
    if arguments:
        term = s.Apply(term, tuple([_expression(Span(a, 0, len(a.text))) for a in arguments]), span=term.span)
    return term if result == UNIT else s.Apply(s.Name("print", span=term.span), (term,), span=term.span)
