"""The stage `c`, the one that is not Nablam."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from nablam.driver.backends import C, c_lines
from nablam.dumps.views import View
from nablam.lang.show.layout import Line
from nablam.lang.show.listing import Section

if TYPE_CHECKING:
    from pygments.lexer import Lexer


class CView(View):
    """The C source that is made from a step. It is always whole."""

    @property
    def name(self) -> str:
        return C

    @property
    def heading(self) -> str:
        return f"/* ==== {C} ==== */"

    @property
    def about(self) -> str:
        return "The last stage as C source, with counted references."

    @property
    def notes(self) -> tuple[str, ...]:
        return ()

    @cached_property
    def sections(self) -> list[Section]:
        return []

    def lines_of(self, parts: Sequence[Section]) -> list[Line]:
        return c_lines(self.step.program)

    @cached_property
    def baseline(self) -> list[Section]:
        return self.sections


def ending_in_c(views: Iterable[View]) -> Iterator[View]:
    for view in views:
        yield view
    yield CView(view.step)


def lexer_for(view: View) -> "Lexer":
    from pygments.lexers import get_lexer_by_name

    from nablam.terminal.highlight import NablamLexer

    return get_lexer_by_name(C, stripnl=False) if isinstance(view, CView) else NablamLexer(stripnl=False)
