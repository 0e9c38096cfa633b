"""When a job changes, and the command-line flags that say so. Nothing here needs MPI."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..checks import one_of, whole_number
from ..errors import Error

STRATEGIES = ("auto", "bisection", "cuts", "central", "diffusion", "hierarchical")


@dataclass(frozen=True)
class Schedule:
    """When a `Job` changes.

    `resize` maps a number of finished steps to the ranks from then on; step 0 sets the starting
    size. Every `rebalance` steps the load is measured, and evened out by `strategy` if that pays.
    `control` is the directory through which `pgashalo resize` reaches the job.
    """

    resize: Mapping[int, int] = field(default_factory=dict)
    rebalance: int = 0
    control: str | os.PathLike[str] | None = None
    strategy: str = "auto"

    def __post_init__(self) -> None:
        if not isinstance(self.resize, Mapping):
            raise Error(f"resize must map steps to numbers of ranks, not {self.resize!r}")
        sizes = {
            whole_number(step, "each step of resize"): whole_number(ranks, "each size of resize", 1)
            for step, ranks in self.resize.items()
        }
        object.__setattr__(self, "resize", dict(sorted(sizes.items())))
        whole_number(self.rebalance, "rebalance")
        one_of(self.strategy, STRATEGIES, "strategy")
        if not isinstance(self.control, str | os.PathLike | None) or self.control == "":
            raise Error(f"control must be the path of a directory, not {self.control!r}")

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        """Give a program the flags `--resize`, `--rebalance` and `--control`."""
        group = parser.add_argument_group("changing the ranks in mid-run")
        group.add_argument(
            "--resize",
            action=_AddSize,
            default={},
            metavar="STEP:RANKS",
            help="go on with RANKS ranks after STEP steps; repeatable; 0 sets the starting size",
        )
        group.add_argument(
            "--rebalance",
            type=_interval,
            default=0,
            metavar="EVERY",
            help="measure the ranks' loads every so many steps, and even them out if that pays",
        )
        group.add_argument(
            "--control",
            type=_directory,
            metavar="DIR",
            help="take requests from `pgashalo resize DIR RANKS`",
        )

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> Schedule:
        """The schedule that those flags describe."""
        return cls(args.resize, args.rebalance, args.control)


def _interval(text: str) -> int:
    if not re.fullmatch("[0-9]{1,18}", text) or not int(text):
        raise argparse.ArgumentTypeError(f"the interval must be 1 step or more, not {text!r}")
    return int(text)


def _directory(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the directory needs a name")
    return text


class _AddSize(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        found = re.fullmatch("([0-9]{1,18}):([0-9]{1,18})", str(values))
        if not found or not int(found[2]):
            raise argparse.ArgumentError(
                self, f"expected STEP:RANKS with 1 rank or more, such as 100:4, not {values!r}"
            )
        step, ranks, sizes = int(found[1]), int(found[2]), getattr(namespace, self.dest)
        if sizes.get(step, ranks) != ranks:
            raise argparse.ArgumentError(
                self, f"step {step} has two sizes, {sizes[step]} and {ranks}"
            )
        setattr(namespace, self.dest, {**sizes, step: ranks})
