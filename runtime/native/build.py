"""From C source to a loaded library, by way of the user's cache folder."""

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

LARGEST_CACHE = 2**27  # Bytes.
_HERE = Path(__file__).parent
# Ints wrap, and floats stay exact to the bit: nothing is fused or reordered. Only errno and traps are given up.
FLAGS = (
    *("-std=c11", "-O3", "-march=native", "-fwrapv", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"),
    *("-fPIC", "-fvisibility=hidden", "-w"),
)
# These keep the vectoriser. Against -O3 they save a third of the compile time, and cost about a twentieth of the speed.
GCC_FLAGS = (
    *("-O2", "-fvect-cost-model=dynamic", "--param=vect-epilogues-nomask=0"),
    *("-fno-thread-jumps", "-fno-schedule-insns2", "-fno-gcse"),
    "--param=max-inline-insns-single=200",  # As with -O3, so that a small recursive function takes in its own calls.
    "-fno-tree-loop-if-convert",  # In vectors, gcc 12.2 mixes up the halves of a pair that is summed under an `if`.
)
# With wider moves, gcc 12.2 stores the constants {1, 1, 0, 0} as {1, 1, 1, 1}.
GCC_12_FLAGS = ("-mmove-max=128", "-mstore-max=128")
CLANG_FLAGS = ("-fbracket-depth=8192",)  # For loops inside each other. Branches are kept shallow.


class CompilerUnavailable(Exception):
    """There is no C compiler, or it does not work."""


def load(source: str) -> ctypes.CDLL:
    """The library of `source` and the runtime. Each of the two is built unless the cache has it intact."""
    # The predefined macros tell the compiler's version and what it makes of this processor.
    macros = compiler("-E", "-dM", "-x", "c", os.devnull)
    flags: tuple[str, ...] = CLANG_FLAGS if "#define __clang__" in macros else GCC_FLAGS
    if "#define __GNUC__ 12\n" in macros and "#define __AVX2__" in macros:
        flags += GCC_12_FLAGS
    libraries: tuple[str, ...] = ("-lm", "-pthread")
    if "#define __x86_64__" in macros and _has_libmvec():
        flags, libraries = (*flags, "-DHAS_LIBMVEC"), ("-l:libmvec.so.1", *libraries)
    texts = [path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("*.[ch]"))]
    setting = _digest("\0".join([repr((os.environ.get("CC"), FLAGS, flags)), macros, *texts]).encode())

    def build_runtime(built: Path) -> None:
        compiler("-r", "-nostdlib", "-o", str(built), *map(str, sorted(_HERE.glob("*.c"))), flags=flags)

    def build_program(cache: Path, built: Path) -> None:
        built.with_suffix(".c").write_text(source, encoding="ascii")
        files = str(built.with_suffix(".c")), str(_cached(cache / setting, ".o", build_runtime))
        compiler("-shared", f"-I{_HERE}", "-o", str(built), *files, *libraries, flags=flags)

    def loaded(cache: Path) -> ctypes.CDLL:
        folder = cache / _digest((setting + source).encode())
        return ctypes.CDLL(str(_cached(folder, ".so", partial(build_program, cache))))

    try:
        return loaded(user_cache_path("nablam") / "native")
    except OSError:  # With no folder to keep them in, they are built each time.
        try:
            with tempfile.TemporaryDirectory() as scratch:
                return loaded(Path(scratch))
        except OSError as failure:
            raise CompilerUnavailable(f"the compiled program cannot be stored or loaded: {failure}") from None


def _has_libmvec() -> bool:
    """glibc has had vector forms of all the functions in lanes.h since 2.35."""
    try:
        return hasattr(ctypes.CDLL("libmvec.so.1"), "_ZGVbN2v_tanh")
    except OSError:
        return False


def _cached(folder: Path, suffix: str, build: Callable[[Path], None]) -> Path:
    """A file is named after its contents, since loading a damaged one could crash the process.

    Runs that build at the same time each use a folder of their own, and then rename, which is atomic.
    """
    for path in folder.glob("*" + suffix):
        if path.stem == _digest(path.read_bytes()):
            with suppress(OSError):
                os.utime(folder)
            return path
        path.unlink()
    folder.mkdir(parents=True, exist_ok=True)
    _evict(folder.parent)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        build(built := Path(scratch, "program" + suffix))
        return built.replace(folder / (_digest(built.read_bytes()) + suffix))


def _evict(cache: Path) -> None:
    """Keep the builds that were used last. Another run may be at the same job."""
    with suppress(OSError):
        room = LARGEST_CACHE
        for folder in sorted(cache.iterdir(), key=lambda folder: -folder.stat().st_mtime):
            room -= sum(path.stat().st_size for path in folder.glob("*.*o"))
            if room < 0:
                shutil.rmtree(folder, ignore_errors=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def compiler(*words: str, flags: tuple[str, ...] = ()) -> str:
    """Run the C compiler and give what it prints. Options in $CC come after the usual ones, and so win."""
    name = os.environ.get("CC", "").strip() or "cc"
    advice = "Install one (`apt install gcc`), name one in $CC, or use `--backend interp`"
    try:
        first, *rest = shlex.split(name)
        split = next((i for i, word in enumerate(rest) if word.startswith("-")), len(rest))
        command = [first, *rest[:split], *FLAGS, *flags, *rest[split:], *words]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", check=False)
    except (OSError, ValueError) as failure:
        reason = getattr(failure, "strerror", None) or failure
        raise CompilerUnavailable(f"the C compiler `{name}` cannot be run: {reason}. {advice}") from None
    if done.returncode:
        lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
        reason = next((line for line in lines if "error" in line), lines[0])
        raise CompilerUnavailable(f"the C compiler `{name}` failed: {reason[:300]}")
    return done.stdout
