"""What grids, meshes, fields and plans have in common: they are made and closed together."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import TracebackType
from typing import Self

from ..errors import Error
from .context import Context
from .lifetime import Lifetime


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


@dataclass
class Inner:
    """What a public object offers to the rest of the library, as its attribute `inner`.

    It is no part of the public interface. A class whose neighbours need more extends it.
    """

    kind: str
    context: Context
    lifetime: Lifetime

    @property
    def number(self) -> str:
        """What ranks compare to see that they mean the same object. Names may differ by rank."""
        return f"number {self.lifetime.serial}"

    def require_open(self) -> None:
        """Raise if the object is closed."""
        if self.lifetime.over:
            raise Error(f"this {self.kind} is closed")


class Resource(Closing):
    """Something that all ranks make together, and that ends with any of its `parents`.

    It keeps its context for as long as it lasts.
    """

    inner: Inner

    def __init__(self, context: Context, *parents: Resource) -> None:
        self._context, self._parents = context, parents
        self._lifetime = lifetime = context.begin(self)
        lifetime.at_end_if_alive(self._free)
        for parent in parents:
            lifetime.end_with(parent.inner.lifetime)
        self.inner = Inner(type(self).__name__, context, lifetime)

    @property
    def closed(self) -> bool:
        """Whether this has been closed, by itself or along with what it was made from."""
        return self._lifetime.over

    def close(self) -> None:
        """Free this and all that was made from it. Collective; a second call does nothing."""
        if self._context.gone:  # as in a `__del__`, or a forked child: MPI is not ours to call
            self._lifetime.over = True
        if not self.closed:
            with self._context.together(f"{type(self).__name__}.close") as facts:
                facts["which one to close"] = self.inner.number
            self._lifetime.end()

    def __enter__(self) -> Self:
        self._require_open()
        return self

    def _require_open(self) -> None:
        self.inner.require_open()

    def _free(self) -> None:
        """Let go of memory. It is skipped on ranks that have dropped this, so it calls no MPI."""
