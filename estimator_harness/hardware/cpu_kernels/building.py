"""Compiles the kernels, once for each instruction set. The package's build runs this file, so it imports no part of it.

The compiler is Zig's build of Clang, which the build installs from PyPI. Users therefore need no compiler, and the same
sources give the same machine code everywhere.
"""

import functools
import hashlib
import os
import platform
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

COMPILER = "ziglang==0.17.1"
_SOURCES = Path(__file__).resolve().with_name("native")
_CPUS = {"AVX2": "x86_64_v3", "AVX-512": "x86_64_v4+avx512bf16"}
_OPTIONS = (
    *("-target", "x86_64-linux-gnu.2.17", "-shared", "-fPIC", "-fvisibility=hidden", "-O2", "-s", "-Wall", "-Werror"),
    *("-std=gnu++20", "-fno-exceptions", "-fno-rtti", "-fno-math-errno", "-fno-strict-aliasing", "-ffp-contract=fast"),
)


def is_supported() -> bool:
    return sys.platform == "linux" and platform.machine() == "x86_64"


@functools.cache
def source_digest() -> str:
    """Returns a short digest of everything that decides the machine code."""
    sources = [Path(__file__), *sorted(_SOURCES.glob("*.h")), _SOURCES / "plugin.cc"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def library_path(instructions: str) -> Path:
    """Returns where the library for "AVX2" or "AVX-512" is once it is built. One from other sources is never taken."""
    return _SOURCES / f"{instructions.lower()}-{source_digest()}.so"


def build() -> list[Path]:
    """Compiles the libraries that are missing, removes those of other sources, and returns the paths."""
    with ThreadPoolExecutor() as pool:
        libraries = list(pool.map(_compiled, _CPUS))
    for outdated in set(_SOURCES.glob("*.so")).difference(libraries):
        outdated.unlink(missing_ok=True)
    return libraries


def _compiled(instructions: str) -> Path:
    if not (library := library_path(instructions)).exists():
        with tempfile.TemporaryDirectory(dir=_SOURCES) as folder:
            words = [sys.executable, "-m", "ziglang", "cc", f"-mcpu={_CPUS[instructions]}", *_OPTIONS]
            caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), folder)
            unfinished = Path(folder, "kernels.so")
            subprocess.run([*words, _SOURCES / "plugin.cc", "-o", unfinished], env=os.environ | caches, check=True)
            unfinished.replace(library)
    return library
