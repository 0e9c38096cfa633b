"""The cffi extensions. Each is a folder of C files whose `api.h` says what Python sees."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from cffi import FFI

FLAGS = ["-std=c11", "-O3", "-g0", "-fno-math-errno", "-Wall", "-Wextra"]


def extension(module: str, folder: str, flags: Sequence[str] = ()) -> FFI:
    """Describe `module`, built from `folder`. `PGASHALO_CFLAGS` adds compiler flags."""
    root = Path(folder)
    extra = os.environ.get("PGASHALO_CFLAGS", "").split()
    builder = FFI()
    # cffi has no preprocessor, so api.h keeps to includes, a guard and declarations.
    builder.cdef(re.sub(r"(?m)^#.*$", "", (root / "api.h").read_text(encoding="utf-8")))
    builder.set_source(
        module,
        f'#include "{folder}/api.h"',
        sources=sorted(map(str, root.glob("*.c"))),
        depends=sorted(map(str, root.glob("*.h"))),
        include_dirs=["."],
        extra_compile_args=[*FLAGS, *flags, *extra],
        libraries=["m"],
        extra_link_args=extra,
    )
    return builder


def pgashalo() -> FFI:
    return extension("pgashalo._native", "csrc")


def lulesh() -> FFI:
    # Strict C11 forbids fused multiply-adds, and these kernels are made of little else.
    return extension("lulesh._native", "apps/lulesh/csrc", ["-ffp-contract=fast"])


def ludwig_lb() -> FFI:
    # Without fused multiply-adds, results are the same to the last bit on every processor.
    flags = ["-ffp-contract=off", "-Wno-psabi"]
    return extension("ludwig_lb._native", "apps/ludwig_lb/csrc", flags)


def colloids() -> FFI:
    # All copies of a particle must round alike, whichever processors they are on.
    flags = ["-ffp-contract=off", "-Wno-psabi"]
    return extension("ludwig_lb.colloids._native", "apps/ludwig_lb/colloids/csrc", flags)


def placement() -> FFI:
    return extension("pgashalo.placement._native", "pgashalo/placement/csrc")
