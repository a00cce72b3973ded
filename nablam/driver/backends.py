"""What can run the last stage. The C back end is imported only when it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nablam.driver import Misuse
from nablam.lang.core import Program
from nablam.lang.show.layout import Line, text_of
from nablam.lang.show.listing import Stage
from nablam.passes.pipeline import executable
from nablam.runtime import interpreter, memory
from nablam.runtime.machine import Machine

if TYPE_CHECKING:
    from nablam.runtime.native import Translation

C = "c"  # The name of the back end, and of the stage that is its source.
BACKENDS = ("interp", C)


def prepared(backend: str, program: Stage, counting: bool = False, trap_nan: bool = False) -> "Program | Translation":
    """All the work that comes before a run, as a value that the cache can keep."""
    if backend != C:
        return executable(program)
    from nablam.runtime import native

    with _refusals():
        return native.translate(executable(program), counting, trap_nan)


def run_on(backend: str, program: Stage, machine: Machine) -> None:
    run_prepared(prepared(backend, program, machine.counts is not None, machine.trap_nan), machine)


def run_prepared(program: "Program | Translation", machine: Machine) -> None:
    if isinstance(program, Program):
        with memory.rationed():
            interpreter.run(program, machine)
        return
    from nablam.runtime import native

    with _refusals():
        native.Execution(program, machine)()


def c_source(program: Stage) -> str:
    return text_of(c_lines(program))


def c_lines(program: Stage) -> list[Line]:
    from nablam.runtime import native

    with _refusals():
        return native.c_lines(executable(program))


@contextmanager
def _refusals() -> Iterator[None]:
    from nablam.runtime.native import CompilerUnavailable, NotFirstOrder

    try:
        yield
    except (CompilerUnavailable, NotFirstOrder) as failure:
        raise Misuse(str(failure)) from None
