"""The C back end: the last stage as C, built by the system's compiler and run in this process."""

from nablam.lang.core import Program
from nablam.lang.show.layout import Line
from nablam.runtime.native.build import CompilerUnavailable
from nablam.runtime.native.emit import NotFirstOrder, translate
from nablam.runtime.native.execution import Execution

__all__ = ["CompilerUnavailable", "Execution", "NotFirstOrder", "c_lines", "c_source"]


def c_source(program: Program) -> str:
    """The program as C, written in the terms of `nablam.h`, which lies beside this file."""
    return translate(program).source


def c_lines(program: Program) -> list[Line]:
    """The same, each line with the place in the source that it comes from."""
    return translate(program).lines
