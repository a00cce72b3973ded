"""The read-eval-print loop: one entry a line."""

import sys

from nablam.display import display
from nablam.lang.diagnostics import Error, Source
from nablam.lang.types import UNIT
from nablam.runtime.machine import Machine
from nablam.session import Session


def repl(machine: Machine) -> None:
    session = Session(machine)
    while True:
        try:
            answers = session.enter(Source("<repl>", input("∇ " if sys.stdin.isatty() else "")))
        except EOFError:
            return
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
        except Error as error:
            print(error, file=sys.stderr)
        else:
            for notice in session.notices:
                print(notice, file=sys.stderr)
            for name, type_, value, layout, variants in answers:
                if name != "it" or type_ != UNIT:
                    print(f"{name} : {type_} = {display(value, layout, variants)}")
