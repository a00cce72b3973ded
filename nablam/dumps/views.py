"""What a dump shows of each stage: the whole program, or what became of one definition."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import cached_property

from attrs import evolve, field, frozen

from nablam.driver import Misuse, heading, is_flat, notes
from nablam.dumps.selection import Selection, bound, defined
from nablam.lang.diagnostics import NOWHERE, Source
from nablam.lang.infer.typed import Typed
from nablam.lang.parse import syntax as s
from nablam.lang.show.layout import Line
from nablam.lang.show.listing import Section, sections
from nablam.passes.pipeline import Step


@frozen(slots=False)
class View:
    step: Step
    written: Sequence[s.Item] = ()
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
        return _with_types_placed(sections(self.step.program, is_flat(self.step)), self.written)

    @cached_property
    def lines(self) -> list[Line]:
        return self.lines_of(self.sections)

    @cached_property
    def baseline(self) -> list[Section]:
        """What to compare a later stage with. That has its temporaries folded, which is no work of a pass."""
        return _with_types_placed(sections(self.step.program), self.written) if is_flat(self.step) else self.sections

    def lines_of(self, parts: Sequence[Section]) -> list[Line]:
        return self.only.lines(parts)


def views_of(typed: Typed, steps: Iterable[Step], only: Selection) -> Iterable[View]:
    """Each stage, whole or cut down. The name of a selection may also be one that a pass has made."""
    if not (name := only.name):
        return (View(step, typed.written, only) for step in steps)
    bindings = [binding for item in typed.written if isinstance(item, s.Let) for binding in item.bindings]
    only = evolve(only, places=tuple(binding.span for binding in bindings if name in bound(binding)))
    views = [View(step, typed.written, only) for step in steps]
    if not only.places and not any(only.owns(part) for view in reversed(views) for part in view.sections):
        names = {each for view in views for part in view.sections for each in defined(part.item)}
        guess = "".join(f"; did you mean `{close}`?" for close in get_close_matches(name, sorted(names), 1))
        raise Misuse(f"no stage defines `{name}` at the top level{guess}")
    return views


def _with_types_placed(sections: Sequence[Section], written: Sequence[s.Item]) -> list[Section]:
    """A type comes from the user's declaration whose name it has in its own, or else from its lambdas."""
    declared = {
        d.name: d.span for item in s.descendants(*written) if isinstance(item, s.TypeGroup) for d in item.definitions
    }
    raised = [item.span for item in s.descendants(*written) if isinstance(item, s.Exceptions)]

    def placed(section: Section) -> Section:
        if not isinstance(section.item, s.TypeGroup | s.Exceptions) or section.item.span is not NOWHERE:
            return section
        own = [d.name for d in section.item.definitions] if isinstance(section.item, s.TypeGroup) else ["exn"]
        lambdas = [span for line in section.lines for span in line.spans if not span.source.builtin]
        spans = lambdas or [span for name, span in declared.items() if any(f"_{name}_" in f"_{each}_" for each in own)]
        first = Line(section.lines[0].text, tuple(spans or raised * ("exn" in own)))
        return section._replace(lines=[first, *section.lines[1:]])

    return list(map(placed, sections))


def user_sources(typed: Typed) -> list[Source]:
    return list(dict.fromkeys(item.span.source for item in typed.written if not item.span.source.builtin))
