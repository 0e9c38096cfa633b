"""The faults of Ludwig's that a run corrects, unless it is told to `match_ludwig`."""

from collections.abc import Iterator

from .config import Config


def departures(config: Config) -> Iterator[str]:
    """A sentence for each that changes this run's numbers."""
    if config.match_ludwig:
        return
    if config.relaxation != "m10" and config.hydrodynamics:
        yield f"Ludwig's {config.relaxation} has a wrong matrix entry"
    for physics in config.physics:
        yield from physics.departures(config)
