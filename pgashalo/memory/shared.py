"""Shared windows: one mapping for a node, in which each of its ranks has a part.

They are unlinked files in /dev/shm, as MPI's own shared windows are, but mapped here. That way a
full folder is an error code and not SIGBUS, each rank lets go when its last view dies, with no
collective call, their number is not limited, and they work between spawned processes.
"""

from __future__ import annotations

import contextlib
import hashlib
import mmap
import os
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..errors import Error, size_text
from ..runtime.collectives import every
from ..runtime.context import Context
from . import capacity, snapshots

Bytes = NDArray[np.uint8]

# Linux keeps some tens of megabytes of freed pages for the core that freed them. On a virtual
# machine that returns idle pages to its host, any others take forty times as long to touch. So
# within a change of partition, one rank of the node both frees and takes the huge pages.
RECYCLED_BYTES = 32 << 20
ONE_NUMA_DOMAIN = not os.path.exists("/sys/devices/system/node/node1")

_warned = False


def address_of(array: NDArray[Any]) -> int:
    """Where the first element of `array` lies."""
    return int(array.__array_interface__["data"][0])


def round_up(value: int, unit: int) -> int:
    """The first multiple of `unit` that is not below `value`."""
    return -(-value // unit) * unit


def _map(descriptor: int, nbytes: int) -> Bytes:
    """Bytes that stay mapped for as long as any view of them lives."""
    size, unmap = max(nbytes, 1), lib.ph_unmap
    pointer = lib.ph_map(descriptor, size)
    if pointer == ffi.NULL:
        raise Error(f"cannot map {size_text(nbytes)} of memory: {os.strerror(ffi.errno)}")
    owner = ffi.gc(pointer, lambda address: unmap(address, size))
    return np.frombuffer(ffi.buffer(owner, nbytes), np.uint8)


def private_bytes(nbytes: int) -> Bytes:
    """Zeroed, page-aligned memory that costs nothing until it is touched."""
    return _map(-1, nbytes)


# The windows that hold users' arrays, by name. Every view of one has it as its base.
array_windows: weakref.WeakValueDictionary[str, Bytes] = weakref.WeakValueDictionary()


def window_name(view: object) -> str | None:
    """The name of the shared window that the array `view` lies in, if it does."""
    while isinstance(view, np.ndarray) and isinstance(view.base, np.ndarray):
        view = view.base
    return _names.get(id(view))


_names: dict[int, str] = {}


def held_by_first_rank(context: Context) -> list[Bytes]:
    """What to keep while others close their arrays, so that the node's first rank frees them."""
    return [] if context.node.rank else list(array_windows.values())


class SharedWindow:
    """A node's mapping, and where each rank's part of it lies."""

    def __init__(self, context: Context, name: str, memory: Bytes, parts: list[slice]) -> None:
        self.name = name
        self.memory = memory
        self._parts = parts
        self._node_ranks = context.node_ranks
        self._mapped = snapshots.track(memory)

    def part(self, rank: int) -> Bytes:
        """The bytes of `rank`, which is on this node."""
        return self.memory[self._parts[self._node_ranks[rank]]]

    def keep_at_fork(self, rank: int) -> None:
        """Have forked children get a copy of the part of `rank`."""
        part = self.part(rank)
        self._mapped.own_address, self._mapped.own_nbytes = address_of(part), part.nbytes

    def publish(self) -> None:
        """Let plans find this window from views of it, and copy straight between them."""
        array_windows[self.name] = self.memory
        _names[id(self.memory)] = self.name
        number = int.from_bytes(hashlib.blake2b(self.name.encode(), digest_size=8).digest())
        lib.ph_share(number | 1, address_of(self.memory), self.memory.nbytes)
        weakref.finalize(self.memory, _names.pop, id(self.memory))

    @classmethod
    def allocate(cls, context: Context, nbytes: int, spare: int = 0) -> SharedWindow | None:
        """A zeroed window with `nbytes` for this rank, or None on all the node if there is no room.

        Collective over the node. A further `spare` bytes follow, which must not be touched
        before `commit`.
        """
        node = context.node
        name = f"pgashalo-{context.token}-{next(context.window_numbers)}"
        path = os.path.join(capacity.SHARED_FOLDER, name)
        with contextlib.ExitStack() as cleanup:
            descriptor, identity = -1, None
            with contextlib.suppress(OSError):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
                cleanup.callback(os.close, descriptor)
                stat = os.fstat(descriptor)
                identity = (stat.st_dev, stat.st_ino) if stat.st_uid == os.geteuid() else None
            try:
                offers = node.allgather((nbytes, spare, identity, capacity.shared_room(node.size)))
            finally:
                # All have it open, and it is still empty: a kill leaves no memory behind.
                with contextlib.suppress(OSError):
                    os.unlink(path)
            needs, spares, identities, rooms = zip(*offers, strict=True)
            if None in identities or len(set(identities)) > 1 or sum(needs) > min(rooms):
                return None
            parts = _lay_out([need + more for need, more in zip(needs, spares, strict=True)])
            if ONE_NUMA_DOMAIN and max(needs) >= lib.PH_HUGE_PAGE and sum(needs) <= RECYCLED_BYTES:
                if node.rank == 0:
                    _take_huge_pages(descriptor, parts, needs)
                node.Barrier()
            memory = _back(descriptor, parts[-1].stop, parts[node.rank].start, nbytes)
        if not every(node, memory is not None) or memory is None:
            return None
        return cls(context, name, memory, parts)


def _lay_out(sizes: list[int]) -> list[slice]:
    """Parts on pages of their own, so that each lies in its owner's NUMA domain."""
    parts, end = [], 0
    for size in sizes:
        start = round_up(end, lib.PH_HUGE_PAGE if size >= lib.PH_HUGE_PAGE else mmap.PAGESIZE)
        end = start + size
        parts.append(slice(start, end))
    return parts


def _take_huge_pages(descriptor: int, parts: list[slice], needs: Sequence[int]) -> None:
    """Put huge pages behind all the parts, as far as that works; `_back` does the rest."""
    with contextlib.suppress(OSError, Error):
        os.ftruncate(descriptor, parts[-1].stop)
        memory = _map(descriptor, parts[-1].stop)
        for part, nbytes in zip(parts, needs, strict=True):
            lib.ph_collapse(address_of(memory) + part.start, nbytes)


def _back(descriptor: int, total: int, start: int, nbytes: int) -> Bytes | None:
    """Map the file, and put memory behind this rank's part."""
    try:
        os.ftruncate(descriptor, total)
        memory = _map(descriptor, total)
        if nbytes:
            lib.ph_collapse(address_of(memory) + start, nbytes)
            os.posix_fallocate(descriptor, start, nbytes)
            lib.ph_populate(address_of(memory) + start, nbytes)
    except (OSError, Error):
        return None
    return memory


def commit(address: int, nbytes: int) -> None:
    """Put memory behind spare bytes of a window."""
    if not lib.ph_populate(address, nbytes):
        raise Error(f"{capacity.SHARED_FOLDER} has no room for {size_text(nbytes)}. {CURE}")


CURE = (
    "Enlarge it: `docker run --shm-size=8g`, or `mount -o remount,size=8g /dev/shm`, "
    "or in Kubernetes mount an emptyDir with medium Memory there."
)


def warn_no_room(context: Context, what: str) -> None:
    """Say, once for the job, that something had to do without shared memory."""
    global _warned
    if context.rank == 0 and not _warned:
        warnings.warn(
            f"{what} does not fit in shared memory ({capacity.SHARED_FOLDER}), so pgashalo uses "
            f"private memory and a slower path. {CURE}",
            RuntimeWarning,
            stacklevel=2,
        )
    _warned = True


def allocate_array(context: Context, nbytes: int, what: str) -> Bytes:
    """Zeroed memory for a user's arrays, in a shared window if that fits. Collective."""
    capacity.require(context, nbytes, what)
    # A huge page is quicker to get than a run of small ones, so a little waste is worth it.
    whole = round_up(nbytes, lib.PH_HUGE_PAGE)
    taken = whole if whole - nbytes <= nbytes // 6 else nbytes
    window = SharedWindow.allocate(context, taken) if context.node.size > 1 else None
    with context.together("the allocation"):
        memory = (window.part(context.rank) if window else private_bytes(taken))[:nbytes]
    if window:
        window.publish()
        window.keep_at_fork(context.rank)
    if context.maximum([window is None and context.node.size > 1], "the allocation")[0]:
        warn_no_room(context, what)
    return memory
