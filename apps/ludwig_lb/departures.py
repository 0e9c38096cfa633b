"""The faults of Ludwig's that a run corrects, unless it is told to `match_ludwig`."""

from collections.abc import Iterator

from .config import Config


def departures(config: Config) -> Iterator[str]:
    """A sentence for each that changes this run's numbers."""
    if config.match_ludwig:
        return
    if config.relaxation != "m10" and config.hydrodynamics:
        rate = ", and an odd rate that is ½ too high" * (config.relaxation == "trt")
        yield f"Ludwig's {config.relaxation} has a wrong matrix entry{rate}"
    if config.open_ends and config.porous:
        yield "Ludwig puts the solids of each open end in front of the other end"
    if colloids := config.colloids:
        if any(config.force) and any((*colloids.gravity, *colloids.buoyancy)):
            yield "Ludwig drops the fluid's force when colloids have a weight"
        if config.rho0 != 1.0:
            yield "Ludwig presses on colloids that touch a solid as if the fluid's density were 1"
        if config.pulse_frequency and any(config.pulse_amplitude):
            yield "Ludwig's colloids do not feel the pulsating force"
        if config.porous and not config.porous.with_wetting and config.needs.wetting:
            yield "Ludwig gives colloids the wetting of the porous solid, in place of their own"
    for physics in config.physics:
        yield from physics.departures(config)
