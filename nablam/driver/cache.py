"""Compiled programs, kept in the user's cache folder, so that a second run of an unchanged program skips the passes.

An entry is named after all that goes into it, Nablam's own files included. What a plugin imports while it works is
known only afterwards, so the entry lists that. Whatever goes wrong with an entry is a miss.
"""

import hashlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, cast

from platformdirs import user_cache_path

from nablam.lang.core import NOTHING
from nablam.lang.diagnostics import NOWHERE, Error, Source
from nablam.lang.parse.lexer import tokens
from nablam.lang.parse.parser import parse
from nablam.lang.parse.sources import Unreadable, read_text
from nablam.lang.parse.syntax import Use

T = TypeVar("T")

MOST_BYTES, MOST_ENTRIES = 2**26, 1000  # Past either, the entries that were used longest ago go.
DEEPEST = 6000  # Frames. The pickler recurses on the machine's stack, so a program that is deeper is not kept.


def cached(key: object, sources: Sequence[Source], make: Callable[[], T]) -> T:
    """What `make` gives, or gave for the same `sources` and a `key` of the same `repr`.

    In a value from the cache, spans point into `sources` themselves.
    """
    if os.environ.get("NABLAM_NO_CACHE"):
        return make()
    shared = [NOTHING, NOWHERE, NOWHERE.source, *sources]  # These are compared by identity.
    name = _digest(ascii((key, [(source.name, source.text) for source in sources], _version())).encode()).hex()
    path = user_cache_path("nablam") / "programs" / name
    with suppress(Exception):
        imported, value = _unpickled(_read(path), shared)
        if imported == stamps(each[0] for each in imported):
            return cast(T, value)
    modules = set(sys.modules)
    value = make()
    with suppress(OSError, RecursionError, pickle.PicklingError, AttributeError):  # The last is for a local class.
        _write(path, _pickled((stamps(imported_since(modules)), value), shared))
        _trim(path.parent)
    return value


def cached_by_content(given: object, make: Callable[[], T]) -> T:
    """The same for syntax trees that may come from no file. They hold their sources, and so does their pickle."""
    try:
        key = None if os.environ.get("NABLAM_NO_CACHE") else _digest(_pickled(given, ()))
    except (RecursionError, pickle.PicklingError, AttributeError):
        key = None
    return cached(key, [], make) if key else make()


def used_files(source: Source) -> list[tuple[str, str]]:
    """The true path and the text of each file that `source` reaches by `#use`, found without parsing it."""
    found, pending, seen = [], [source], set()
    for name, text in ((each.name, each.text) for each in pending):
        for word, literal in pairwise(tokens(text) if "#use" in text else ()):
            with suppress(Unreadable, Error):  # Compiling will say so.
                if word.type == "#use" and literal.type == "STRING":
                    (item,) = parse(Source(name, f"#use {literal}"))
                    path = Path(name).parent / cast(Use, item).path
                    used = Source(str(path), read_text(str(path)))
                    found.append((os.path.realpath(path), used.text))
                    place = found[-1][0], os.path.realpath(path.parent)  # A link uses the files that are beside it.
                    pending += [used] * (place not in seen)
                    seen.add(place)
    return found


def imported_since(modules: set[str]) -> list[str]:
    """The files of the modules that are loaded now, other than those named."""
    files = [getattr(sys.modules[name], "__file__", None) for name in sorted(sys.modules.keys() - modules)]
    return [os.path.abspath(file) for file in files if file]


def stamps(paths: Iterable[str]) -> list[tuple[str, int, int, int]]:
    """What changes when one of the files does, even if a copy or an installer has kept its date."""
    found = [(path, os.stat(path)) for path in paths if os.path.exists(path)]
    return [(path, status.st_mtime_ns, status.st_ctime_ns, status.st_size) for path, status in found]


@cache
def _version() -> object:
    def files(folder: str) -> Iterator[str]:
        for entry in os.scandir(folder):
            if entry.is_dir() and entry.name != "__pycache__":
                yield from files(entry.path)
            elif entry.is_file():
                yield entry.path

    parts = [os.path.dirname(str(sys.modules[f"nablam.{part}"].__file__)) for part in ("lang", "passes", "runtime")]
    folders = {os.path.realpath(folder) for folder in (str(Path(__file__).parent.parent), *parts)}
    return sys.version, stamps(sorted({path for folder in folders for path in files(folder)}))


def _pickled(value: object, shared: Sequence[object]) -> bytes:
    stream, places = io.BytesIO(), {id(each): place for place, each in enumerate(shared)}
    pickler, limit = pickle.Pickler(stream), sys.getrecursionlimit()
    pickler.persistent_id = lambda each: places.get(id(each))  # type: ignore[method-assign]
    sys.setrecursionlimit(min(limit, DEEPEST))
    try:
        pickler.dump(value)
    finally:
        sys.setrecursionlimit(limit)
    return stream.getvalue()


def _unpickled(data: bytes, shared: Sequence[object]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    unpickler.persistent_load = shared.__getitem__  # type: ignore[method-assign]
    return unpickler.load()


def _read(path: Path) -> bytes:
    """An entry starts with the digest of the rest, and its date is that of its last use."""
    if (data := path.read_bytes())[:32] != _digest(data[32:]):
        raise OSError(f"{path} is damaged")
    with suppress(OSError):
        path.touch()
    return data[32:]


def _write(path: Path, data: bytes) -> None:
    """Another run sees all of it or nothing."""
    import tempfile

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
        file.write(_digest(data) + data)
    os.replace(file.name, path)


def _trim(folder: Path) -> None:
    entries = sorted([(status.st_mtime, status.st_size, e.path) for e in os.scandir(folder) for status in [e.stat()]])
    total = sum(size for _, size, _ in entries)
    for count, (_, size, path) in enumerate(entries):
        if total > MOST_BYTES or len(entries) - count > MOST_ENTRIES:
            os.unlink(path)
            total -= size


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
