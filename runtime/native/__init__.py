"""The C back end: the last stage as C, built by the system's compiler and run in this process."""

from nablam.lang.core import Program
from nablam.runtime.native.build import CompilerUnavailable
from nablam.runtime.native.emit import NotFirstOrder, Translation, c_lines, translate
from nablam.runtime.native.execution import Execution

__all__ = ["CompilerUnavailable", "Execution", "NotFirstOrder", "Translation", "c_lines", "c_source", "translate"]


def c_source(program: Program) -> str:
    """The program as C, written in the terms of `nablam.h`, which lies beside this file."""
    return translate(program).source
