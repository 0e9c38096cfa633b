"""Finds the cffi extensions, and describes them to setuptools.

A package's `csrc/` folder with an `api.h` becomes its `_native` module. The header says what Python
sees, and every C file in the folder is compiled. `simd/levels.h` says how one gets a build for each
instruction set. An extension that uses OpenMP gets it if the compiler has it, and else runs on one
thread. `PGASHALO_CFLAGS` adds compiler flags, and `PGASHALO_SIMD` names the widest level to build.
"""

import contextlib
import functools
import io
import os
import re
import shlex
import subprocess
import sysconfig
from pathlib import Path

from cffi import FFI
from setuptools import Extension

FLAGS = ["-std=c11", "-O3", "-g0", "-fno-math-errno", "-Wall", "-Wextra", "-Wno-psabi"]
GENERATED = Path("build/generated")

# These fuse multiplications with additions. The others round alike on every processor.
FUSED = {"lulesh._native"}

# The levels above the portable one, in the order of simd/levels.h: lanes and instruction sets.
LEVELS = {"avx2": (4, "avx2"), "avx512": (8, "avx512f,avx512vl,avx512dq")}
BUILT = [*LEVELS][: ["portable", *LEVELS].index(os.environ.get("PGASHALO_SIMD") or "avx512")]
KERNEL = re.compile(r"^VECTORISED\s+([\w\s*]+?)\b(\w+)\(([^{;]*)\)\s*\{", re.MULTILINE)
THREADED = re.compile(r"#\s*pragma omp|_Pragma\(\"omp|<omp\.h>")
CHOICE = "const char *simd_name(int level); int simd_level(void); void simd_use(int level);"

WIDE_BUILD = """\
#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>
#ifdef __clang__
#pragma clang attribute push(__attribute__((target("{target}"))), apply_to = function)
#else
#pragma GCC target("{target}")
#endif
#define LANES {lanes}
{body}#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
"""

DISPATCHER = """
#undef {name}
HIDDEN __typeof__({name}_portable) {name}_avx2, {name}_avx512;
HIDDEN {result}{name}({parameters}) {{
#ifdef __x86_64__
{branches}#endif
    return {name}_portable({arguments});
}}
"""


def extensions() -> list[Extension]:
    """All extensions, for a build from the project's root. The largest come first."""
    apis = [*Path("pgashalo").rglob("csrc/api.h"), *Path("apps").rglob("csrc/api.h")]
    found = [extension(api) for api in [Path("csrc/api.h"), *sorted(apis)]]
    found.sort(key=lambda each: -sum(os.path.getsize(file) for file in each.depends))
    return [*found, mpich_alias()]


def mpich_alias() -> Extension:
    """No module, but an empty library with the name that mpi4py wants for MPICH's. It passes every
    symbol on to the library as Debian names it, which need not be there until it is loaded."""
    source = generate(Path("alias.c"), "typedef int nothing;\n")
    names = ["-Wl,-soname,libmpi.so.12", "-Wl,--filter=libmpich.so.12"]
    return Extension("pgashalo.runtime._mpich_alias", [str(source)], extra_link_args=names)


def module_of(api: Path) -> str:
    return (".".join(api.parts[:-2]).removeprefix("apps.") or "pgashalo") + "._native"


def extension(api: Path) -> Extension:
    fused = module_of(api) in FUSED
    written = sorted(api.parent.rglob("*.c"))
    depends = with_headers([api, Path("csrc/simd/choice.h"), *written])
    flags = ["-pthread", *os.environ.get("PGASHALO_CFLAGS", "").split()]
    if any(THREADED.search(text_of(file)) for file in depends):
        flags.append("-fopenmp" if has_openmp() else "-Wno-unknown-pragmas")
    sources = [binding(api), *(build for source in written for build in builds(source, fused))]
    return Extension(
        module_of(api),
        list(map(str, sources)),
        depends=sorted(map(str, depends)),
        include_dirs=["."],
        extra_compile_args=[*FLAGS, f"-ffp-contract={'fast' if fused else 'off'}", *flags],
        libraries=["m"],
        extra_link_args=flags,
        py_limited_api=not sysconfig.get_config_var("Py_GIL_DISABLED"),
    )


def text_of(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def included(file: Path) -> list[Path]:
    """The project's headers that `file` includes: from its own folder, or else from the root."""
    names = re.findall(r'(?m)^\s*#\s*include\s+"(.+?)"', text_of(file))
    paths = [file.parent / name if (file.parent / name).exists() else name for name in names]
    return [Path(os.path.normpath(path)) for path in paths if os.path.exists(path)]


def with_headers(files: list[Path]) -> list[Path]:
    for file in files:  # which grows
        files += [header for header in included(file) if header not in files]
    return files


@functools.cache
def has_openmp() -> bool:
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC"))
    program = b"#include <omp.h>\nint main(void) { return omp_get_max_threads(); }"
    command = [*compiler, "-fopenmp", "-xc", "-", "-o", os.devnull]
    return subprocess.run(command, input=program, capture_output=True).returncode == 0


@functools.cache
def declarations(api: Path) -> FFI:
    """What Python sees of an extension. It shares the types of each `api.h` that it includes."""
    builder = FFI()
    for header in included(api):
        if header.name == "api.h":
            builder.include(declarations(header))
    # cffi has no preprocessor, so api.h keeps to includes, a guard and declarations.
    builder.cdef(re.sub(r"(?m)^#.*$", "", text_of(api)) + CHOICE)
    choice = f'#define SIMD_BUILT {len(BUILT)}\n#include "csrc/simd/choice.h"'
    builder.set_source(module_of(api), f'#include "{api}"\n{choice}')
    return builder


def binding(api: Path) -> Path:
    """The C file that shows `api` to Python. cffi leaves one that is the same untouched."""
    path = GENERATED / f"{module_of(api)}.c"
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.redirect_stdout(io.StringIO()):
        declarations(api).emit_c_code(str(path))
    return path


def builds(source: Path, fused: bool) -> list[Path]:
    """What to compile for `source`: itself, or a file for each level if it has kernels."""
    kernels = KERNEL.findall(text_of(source))
    if not kernels:
        return [source]

    def renamed(level: str) -> str:
        names = "".join(f"#define {name} {name}_{level}\n" for _, name, _ in kernels)
        return f'{names}#include "{source}"\n'

    texts = {"portable": renamed("portable") + "".join(dispatcher(*kernel) for kernel in kernels)}
    for level in BUILT:
        lanes, target = LEVELS[level]
        target += ",fma" * fused
        texts[level] = WIDE_BUILD.format(target=target, lanes=lanes, body=renamed(level))
    return [generate(source.with_suffix(f".{level}.c"), text) for level, text in texts.items()]


def dispatcher(result: str, name: str, parameters: str) -> str:
    """The function `name`, which calls its build for the level in use."""
    bare = re.sub(r"(?s)/\*.*?\*/|\[.*?\]", "", parameters)
    names = [re.findall(r"\w+", parameter)[-1] for parameter in bare.split(",")]
    arguments = "" if names == ["void"] else ", ".join(names)
    branches = "".join(
        f"    if (simd_in_use == SIMD_{level.upper()}) return {name}_{level}({arguments});\n"
        for level in reversed(BUILT)
    )
    return DISPATCHER.format_map(locals())


def generate(name: Path, text: str) -> Path:
    """Write a generated file. One that is the same keeps its time, so that nothing is rebuilt."""
    path = GENERATED / name
    if not path.exists() or text_of(path) != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    return path
