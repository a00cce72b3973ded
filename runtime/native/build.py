"""From C source to a loaded library, by way of the user's cache folder."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

# Ints wrap, and floats stay exact to the bit: nothing is fused or reordered. Only errno and traps are given up.
FLAGS = (
    *("-std=c11", "-O3", "-march=native", "-fwrapv", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"),
    *("-fPIC", "-fvisibility=hidden", "-w"),
)
# These keep the vectoriser. Against -O3 they save a third of the compile time, and cost about a twentieth of the speed.
GCC_FLAGS = (
    *("-O2", "-fvect-cost-model=dynamic", "--param=vect-epilogues-nomask=0"),
    *("-fno-thread-jumps", "-fno-schedule-insns2", "-fno-gcse"),
)
# With wider moves, gcc 12.2 stores the constants {1, 1, 0, 0} as {1, 1, 1, 1}.
GCC_12_FLAGS = ("-mmove-max=128", "-mstore-max=128")
CLANG_FLAGS = ("-fbracket-depth=8192",)  # For loops inside each other. Branches are kept shallow.


class CompilerUnavailable(Exception):
    """There is no C compiler, or it does not work."""


def load(source: str) -> ctypes.CDLL:
    """The library of `source` and the runtime, which is built unless the cache has it intact."""
    here = Path(__file__).parent
    # The predefined macros tell the compiler's version and what it makes of this processor.
    macros = compiler("-E", "-dM", "-x", "c", os.devnull)
    flags: tuple[str, ...] = CLANG_FLAGS if "#define __clang__" in macros else GCC_FLAGS
    if "#define __GNUC__ 12\n" in macros and "#define __AVX2__" in macros:
        flags += GCC_12_FLAGS
    parts = [source, repr((os.environ.get("CC"), FLAGS, flags)), macros]
    parts += [(here / name).read_text(encoding="utf-8") for name in ("nablam.h", "sprawl.h", "runtime.c")]
    folder = user_cache_path("nablam") / "native" / _digest("\0".join(parts).encode())
    try:
        # A file is named after its contents, since loading a damaged one could crash the process.
        for path in folder.glob("*.so"):
            if path.stem == _digest(path.read_bytes()):
                return ctypes.CDLL(str(path))
            path.unlink()
        folder.mkdir(parents=True, exist_ok=True)
        return _build(source, flags, folder)
    except OSError:  # With no folder to keep it in, the library is built each time.
        try:
            return _build(source, flags, None)
        except OSError as failure:
            raise CompilerUnavailable(f"the compiled program cannot be stored or loaded: {failure}") from None


def _build(source: str, flags: tuple[str, ...], folder: Path | None) -> ctypes.CDLL:
    """Runs that build at the same time each use a folder of their own, and then rename, which is atomic."""
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        program, built = Path(scratch, "program.c"), Path(scratch, "program.so")
        program.write_text(source, encoding="ascii")
        files = str(program), str(here / "runtime.c")
        compiler("-shared", f"-I{here}", "-o", str(built), *files, "-lm", "-pthread", flags=flags)
        return ctypes.CDLL(str(built.replace((folder or Path(scratch)) / f"{_digest(built.read_bytes())}.so")))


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
