"""What a dump shows of each stage: the whole program, or what became of one definition."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property

from attrs import evolve, field, frozen

from nablam.driver import Misuse, heading, is_flat, notes
from nablam.dumps.selection import Selection, bound, defined
from nablam.lang.diagnostics import Source
from nablam.lang.infer.typed import Typed
from nablam.lang.parse import syntax as s
from nablam.lang.show.layout import Line
from nablam.lang.show.listing import Section, sections
from nablam.passes.pipeline import Step


@frozen(slots=False)
class View:
    step: Step
    only: Selection = field(factory=Selection)

    @property
    def name(self) -> str:
        return self.step.name

    @property
    def heading(self) -> str:
        return heading(self.step)

    @property
    def about(self) -> str:
        """What the pass does."""
        return self.step.made_by.about if self.step.made_by else "The program as written, less comments."

    @property
    def notes(self) -> tuple[str, ...]:
        return notes(self.step)

    @cached_property
    def sections(self) -> list[Section]:
        return sections(self.step.program, is_flat(self.step))

    @cached_property
    def lines(self) -> list[Line]:
        return self.lines_of(self.sections)

    @cached_property
    def baseline(self) -> list[Section]:
        """What to compare a later stage with. That has its temporaries folded, which is no work of a pass."""
        return sections(self.step.program) if is_flat(self.step) else self.sections

    def lines_of(self, parts: Sequence[Section]) -> list[Line]:
        return self.only.lines(parts)


def views_of(typed: Typed, steps: Iterable[Step], only: Selection) -> Iterable[View]:
    """Each stage, whole or cut down. The name of a selection may also be one that a pass has made."""
    if not (name := only.name):
        return (View(step, only) for step in steps)
    bindings = [binding for item in typed.written if isinstance(item, s.Let) for binding in item.bindings]
    only = evolve(only, places=tuple(binding.span for binding in bindings if name in bound(binding)))
    views = [View(step, only) for step in steps]
    if not only.places and not any(only.owns(part) for view in reversed(views) for part in view.sections):
        names = {each for view in views for part in view.sections for each in defined(part.item)}
        guess = "".join(f"; did you mean `{close}`?" for close in get_close_matches(name, sorted(names), 1))
        raise Misuse(f"no stage defines `{name}` at the top level{guess}")
    return views


def user_sources(typed: Typed) -> list[Source]:
    return list(dict.fromkeys(item.span.source for item in typed.written if not item.span.source.builtin))
