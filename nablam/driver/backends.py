"""What can run the last stage. The C back end is imported only when it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager

from nablam.driver import Misuse
from nablam.lang.show.layout import Line, text_of
from nablam.lang.show.listing import Stage
from nablam.passes.pipeline import executable
from nablam.runtime import interpreter, memory
from nablam.runtime.machine import Machine

C = "c"  # The name of the back end, and of the stage that is its source.
BACKENDS = ("interp", C)


def run_on(backend: str, program: Stage, machine: Machine) -> None:
    if backend != C:
        with memory.rationed():
            interpreter.run(executable(program), machine)
        return
    from nablam.runtime import native

    with _refusals():
        native.Execution(executable(program), machine)()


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
