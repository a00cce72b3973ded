"""Nablam functions as Python callables, each compiled once for each choice of types."""

import inspect
import io
import os
import pickle
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from attrs import frozen

from nablam import driver
from nablam.driver.backends import BACKENDS, C, c_source, prepared
from nablam.driver.cache import cached_by_content
from nablam.frontends.derivatives import Derivative
from nablam.lang.diagnostics import Error, Notice
from nablam.lang.show import listing
from nablam.lang.types import BUILTIN_VARIANTS, Type, Variants, names_in
from nablam.passes.ad import STRATEGIES
from nablam.passes.pipeline import Options, Step
from nablam.python.entry import Callee
from nablam.python.values import Unfit, give, take
from nablam.runtime import interpreter
from nablam.runtime.host import Host
from nablam.runtime.machine import Machine

# Python's recursion limit belongs to the process, so threads take turns at raising it. They share the GIL anyway.
_TURN = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_TURN.acquire, after_in_parent=_TURN.release, after_in_child=_TURN.release)


@contextmanager
def room() -> Iterator[None]:
    """`driver.room` for threads. Like any such context, it is a decorator too."""
    with _TURN, driver.room():
        yield


@frozen
class Settings:
    backend: str = "interp"
    ad: str = "auto"
    fast_math: bool = False

    def __getattr__(self, name: str) -> bool:
        if name != "fast_math":  # A pickle may be older than that.
            raise AttributeError(name)
        return False

    def __attrs_post_init__(self) -> None:
        for name, value, choices in [("backend", self.backend, BACKENDS), ("ad", self.ad, STRATEGIES)]:
            if value not in choices:
                raise ValueError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}")


class Stage(NamedTuple):
    """A call's program after one pass, as Nablam text and as the compiler holds it."""

    text: str
    ir: listing.Stage


class Specialised:
    """A function at one choice of types. `idle` holds the prepared programs that no thread is running."""

    def __init__(self, callee: Callee, types: Sequence[Type], variants: Variants, settings: Settings) -> None:
        self.callee, self.types, self.variants, self.settings = callee, types, variants, settings
        deep = any(name in variants and name not in BUILTIN_VARIANTS for name in names_in(types))
        self.give, self.take = (room()(give), room()(take)) if deep else (give, take)
        self.idle: list[tuple[Machine, Callable[[], object]]] = []

    def steps(self) -> Iterator[Step]:
        own = self.settings
        options = Options(ad=own.ad, fast_math=own.fast_math, native=own.backend == C)
        return driver.steps_until(self.callee.program(self.types), options)

    @cached_property
    def program(self) -> Any:
        """Prepared for its back end."""
        notices: list[Notice] = []

        def compiled() -> tuple[Any, list[Notice]]:
            for last in self.steps():
                notices.extend(last.warnings)
            return prepared(self.settings.backend, last.program), notices

        try:
            program, notices = cached_by_content((self.callee, self.types, self.settings), compiled)
        finally:
            for notice in notices:
                warn(notice)
        return program

    def prepare(self) -> tuple[Machine, Callable[[], object]]:
        machine = Machine()
        with room():
            if self.settings.backend == C:
                from nablam.runtime import native

                return machine, native.Execution(self.program, machine)
            return machine, room()(interpreter.prepare(self.program, machine))

    def call(self, arguments: Sequence[Any], function: "Function") -> Any:
        ours, index = Host(), 0
        try:
            for index, argument in enumerate(arguments):
                self.give(ours, argument, self.types[index], self.variants)
        except Unfit as unfit:
            raise function._wrong(index, unfit) from None
        try:
            machine, run = self.idle.pop()
        except IndexError:
            machine, run = self.prepare()
        theirs = Host(ours.given, ours.given_strings, ours.blocks)
        nobody, machine.host = machine.host, theirs
        try:
            run()
        except Error as error:
            raise error.with_traceback(None) from None  # The interpreter's frames would only hide its place.
        finally:
            machine.host = nobody  # An idle program must not keep the arguments alive.
            self.idle.append((machine, run))
        result = Host(theirs.given, theirs.given_strings)
        result.keys = ours.keys
        return self.take(result, self.types[-1], self.variants)

    def snapshot(self) -> Callable[[Sequence[Any], "Function"], Any]:
        """`call`, with all that it reads besides its arguments as it is now."""
        return self.call


def warn(notice: Notice) -> None:
    warnings.warn_explicit(notice.message, UserWarning, notice.span.source.name, notice.span.line)


class Function(ABC):
    """Nablam code that Python can call."""

    __name__: str
    _names: Sequence[str]  # Of the parameters.
    constants: Mapping[str, Any]  # Only of the `forward` of an ONNX model.

    @abstractmethod
    def _specialise(self, arguments: Sequence[Any]) -> Specialised: ...

    @abstractmethod
    def _derivative(self, derivative: Derivative) -> "Function": ...

    @property
    @abstractmethod
    def source(self) -> str:
        """The Nablam text that defines it."""

    @abstractmethod
    def _recipe(self) -> tuple[Any, ...]:
        """A function that makes this one anew, and its arguments."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (pickle.dumps(self._recipe()),)

    def __repr__(self) -> str:
        return f"<nablam.Function {self.__name__}({', '.join(self._names)})>"

    @cached_property
    def _derivatives(self) -> dict[Derivative, "Function"]:
        """Those that have been asked for, so that `grad(f)(x)` in a loop compiles once."""
        return {}

    def _derived(self, derivative: Derivative) -> "Function":
        if derivative not in self._derivatives:
            self._derivatives.setdefault(derivative, self._derivative(derivative.of(len(self._names))))
        return self._derivatives[derivative]

    @cached_property
    def __signature__(self) -> inspect.Signature:
        return inspect.Signature([inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in self._names])

    def _bind(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Sequence[Any]:
        return self._bound(arguments, keywords).args

    def _positional(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if named := self._bound(arguments, {**keywords}).kwargs.keys() & keywords.keys():
            raise TypeError(f"{self.__name__}(): `{min(named)}` goes only by name, so pass it with `functools.partial`")
        return self._bound(arguments, keywords).args

    def _bound(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> inspect.BoundArguments:
        try:
            bound = self.__signature__.bind(*arguments, **keywords)
        except TypeError as failure:
            raise TypeError(f"{self.__name__}({', '.join(self._names)}): {failure}") from None
        bound.apply_defaults()
        return bound

    def _wrong(self, index: int, unfit: Unfit) -> TypeError:
        path = unfit.path if len(unfit.path) < 80 else f"…{unfit.path[-80:]}"
        name = f"`{self._names[index]}{path}`" if index < len(self._names) else f"number {index + 1}"
        return TypeError(f"{self.__name__}(): the argument {name} {unfit.reason}")

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        values = self._bind(arguments, keywords) if keywords or len(arguments) != len(self._names) else arguments
        return self._specialise(values).call(values, self)

    def prepare(self, /, *arguments: Any, **keywords: Any) -> None:
        """Compile it for the types of these arguments now, so that the first call does not have to."""
        specialised = self._specialise(self._bind(arguments, keywords))
        if not specialised.idle:
            specialised.idle.append(specialised.prepare())

    def stages(self, /, *arguments: Any, **keywords: Any) -> dict[str, Stage]:
        """The program that a call with these arguments would run, after each pass, as `final`, and perhaps as `c`."""
        with room():
            specialised = self._specialise(self._bind(arguments, keywords))
            found = {step.name: Stage(driver.dump(step), step.program) for step in specialised.steps()}
            found[driver.FINAL] = final = found[next(reversed(found))]
            return found | {C: Stage(c_source(final.ir), final.ir)} if specialised.settings.backend == C else found


class _Unpickler(pickle.Unpickler):
    """Stored pickles name the front end's modules as they were called when they were written."""

    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace("nablam.python.subset.", "nablam.frontends.subset."), name)


@lru_cache(maxsize=64)
def _unpickled(recipe: bytes) -> Any:
    """A pool sends the function with every task. Its workers should compile it only once."""
    make, *arguments = _Unpickler(io.BytesIO(recipe)).load()
    return make(*arguments)
