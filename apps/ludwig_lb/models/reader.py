"""A line of the table of models."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from ..config import Config
from ..inputs.syntax import Input
from ..inputs.vocabulary import NOT_IN_USE


@dataclass(frozen=True)
class Reader:
    """How an input asks for a model."""

    read: Callable[[Input, Config], Config]  # adds the model to what has been read so far
    free_energies: tuple[str, ...] = ()  # `read` is called for these, or with none always
    keys: Collection[str] = ()  # all that it may read, for warnings and for hints at misspellings
    idle: str = NOT_IN_USE  # why they have no effect in a run without it
    exclusive: Mapping[str, str] = field(default_factory=dict)  # keys refused if unread, and why
