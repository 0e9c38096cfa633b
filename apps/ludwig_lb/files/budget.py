"""The disk space that a run takes."""

from __future__ import annotations

from dataclasses import dataclass

from ..config import Config
from . import sets
from .paraview import frame_bytes


@dataclass(frozen=True)
class Budget:
    """The bytes that a run writes from one step on."""

    restart: int  # one set
    largest_file: int  # of that set
    sets: int  # the most that stand on the disk at once
    others: int  # frames, and quantities on their own
    others_a_step: int  # the most of those that one step writes

    @property
    def total(self) -> int:
        return self.sets * self.restart + self.others


def budget(config: Config, first: int, particles: int, keep: int | None, resumable: bool) -> Budget:
    """What is written after step `first`. A run that is `resumable` may stop at any step."""
    output, last = config.output, config.start + config.steps

    def times(every: int) -> int:
        return last // every - first // every if every > 0 else 0

    count = times(output.restart_every)
    at_end = output.restart_at_end and not (count and last % output.restart_every == 0)
    count = max(count + at_end, resumable)
    outputs = [
        (times(every), sum(sets.sizes(config, name, 0, particles).values()))
        for name, every in sets.intervals(config)
    ]
    if output.paraview_every:
        outputs.append((1 + times(output.paraview_every), frame_bytes(config, particles)))
    files = sets.set_sizes(config, particles, resumable)
    return Budget(
        restart=sum(files),
        largest_file=max(files),
        sets=min(count, keep + 1) if keep else count,  # the oldest goes once the newest is whole
        others=sum(n * size for n, size in outputs),
        others_a_step=sum(size for n, size in outputs if n),
    )
