"""The lifetime that grids, meshes, fields and plans have in common."""

from __future__ import annotations

import weakref
from abc import ABC, abstractmethod
from types import TracebackType
from typing import Self

from ..errors import Error
from .context import Context


class Closing(ABC):
    """The `with` block of an object whose `close` is collective."""

    @abstractmethod
    def close(self) -> None:
        """Give everything back."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        # The other ranks may not share the exception, and then would not come to a collective.
        if kind is None:
            self.close()
        else:
            self._abandon()

    def _abandon(self) -> None:  # noqa: B027 - most have nothing of the kind
        """Give up what this rank can without the others."""


class Resource(Closing):
    """Something that all ranks make together and close together."""

    def __init__(self, context: Context, *parents: Resource) -> None:
        self._context = context
        self._serial = context.serial
        self._closed = False
        self._children: weakref.WeakValueDictionary[int, Resource] = weakref.WeakValueDictionary()
        for parent in parents:
            parent._children[self._serial] = self

    @property
    def closed(self) -> bool:
        """Whether this has been closed, by itself or along with what it was made from."""
        return self._closed

    def close(self) -> None:
        """Free this and all that was made from it. Collective; a second call does nothing."""
        if self._context.farewell.said:  # as in a `__del__`: leaving has freed what MPI held
            self._closed = True
        if not self._closed:
            with self._context.together(f"{type(self).__name__}.close") as facts:
                facts["which one to close"] = f"number {self._serial}"
            self._release()

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def _require_open(self) -> None:
        if self._closed:
            raise Error(f"this {type(self).__name__} is closed")

    def _release(self) -> None:
        """Close, once all ranks are known to be here. Newest first, so in one order on all."""
        if not self._closed:
            for _, child in sorted(self._children.items(), reverse=True):
                child._release()
            self._closed = True
            self._free()

    def _free(self) -> None:
        """Give up what this object itself holds."""
