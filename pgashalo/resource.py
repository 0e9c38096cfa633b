"""The lifetime that grids, meshes, fields and plans have in common."""

from __future__ import annotations

import weakref
from types import TracebackType
from typing import Self

from .context import Context
from .errors import Error


class Resource:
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

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        # The other ranks may not share the exception, and then would not come to a collective.
        if kind is None:
            self.close()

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
