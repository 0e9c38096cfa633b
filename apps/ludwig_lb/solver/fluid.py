"""The state of one rank's block, and the phases of a time step."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import pgashalo as ph
from ludwig_lb._native import ffi, lib
from ludwig_lb.config import Config
from ludwig_lb.solver import initial
from ludwig_lb.solver.block import LANES, Block, Sites
from ludwig_lb.solver.boundaries import boundaries
from ludwig_lb.solver.d3q19 import Array, Q, equilibrium
from ludwig_lb.solver.mixture import POTENTIALS, FiniteDifferences, LatticeBoltzmann, Mixture
from ludwig_lb.solver.populations import Populations
from ludwig_lb.solver.solids import PorousMap, Solids

SCHEMES = {"m10": lib.LB_M10, "bgk": lib.LB_BGK, "trt": lib.LB_TRT}
NO_TALLY = ffi.new("lb_tally *")[0]


def periodicity(config: Config) -> tuple[bool, ...]:
    """The axes along which ghosts are periodic images. As in Ludwig, φ's ignore walls."""
    pairs = zip(config.periodic, config.walls.axes, strict=True)
    return tuple(bool(periodic and (config.binary or not wall)) for periodic, wall in pairs)


def is_flat(config: Config) -> bool:
    """Whether every site is its own neighbour along z."""
    return config.size[2] == 1 and bool(config.periodic[2]) and not config.walls.axes[2]


def keeps_moments(config: Config) -> bool:
    """Whether ρ and u are stored. Else they follow from the populations, at no cost in memory."""
    return bool(config.binary or config.colloids)


def bytes_needed(config: Config, shape: tuple[int, ...]) -> int:
    """About how much memory a block of this shape takes."""
    doubles = Q + 4.0 * keeps_moments(config)
    doubles += 0.5 * bool(config.colloids)
    if config.porous or config.colloids or any(periodic == 0 for periodic in periodicity(config)):
        doubles += 3.0 if config.binary else 0.75
    if config.binary:
        doubles += POTENTIALS + (1 + Q if config.binary.method == "symmetric_lb" else 5)
    nx, ny, nz = shape
    sites = (nx + 2) * (ny + 2) * (1 if is_flat(config) else -(-nz // LANES) * LANES + LANES)
    return 0 if 0 in shape else math.ceil(8 * doubles) * sites


class Fluid:
    """Everything that depends on the partition. Building it is collective."""

    def __init__(
        self,
        config: Config,
        grid: ph.Grid,
        transport: str | None,
        match_ludwig: bool,
        porous: PorousMap | None,
    ) -> None:
        self.config = config
        self.block = block = Block(grid, transport, flat=is_flat(config))
        self.solids = Solids(block, config, porous)
        self.f = Populations(block, self.solids, "f")
        self.sets = [self.f]
        self.c = _collision(config, match_ludwig)
        self._steady_force: Sequence[float] = config.force
        self.tally = ffi.new("lb_tally *")
        self.wall_momentum = np.zeros(3)  # this rank's share, since the run began
        self.collided = False  # whether ρ and u of a collision are at hand

        self.mixture: Mixture | None = None
        self.rho: Sites | None = None
        self.u: Sites | None = None
        if keeps_moments(config):
            self.rho = block.private(1)
            self.rho.data[...] = config.rho0
            if config.binary and config.binary.method == "symmetric":
                self.u, field = block.shared("u", 3, 1)
                self.mixture = FiniteDifferences(
                    block, config.binary, self.solids, self.u, field, keep=bool(config.colloids)
                )
            else:
                self.u = block.private(3)
                if config.binary:
                    self.mixture = LatticeBoltzmann(block, config.binary, self.solids)
                    self.sets.append(self.mixture.h)
        self.boundaries = list(boundaries(block, config, self.solids, self.sets, self._moments))
        self._stores = [sites.pointer for sites in (self.rho, self.u) if sites]

        # Two steps share a pass over memory if no more than the block's faces come between them.
        self._pairs = not (keeps_moments(config) or block.flat)
        self._pair, self._tallies = ffi.new("lb_fluid[2]"), ffi.new("lb_tally[2]")
        faces = [boundary.face for boundary in self.boundaries]
        self.f.plan_pairs([face.side for face in faces if face.axis == 2 and face.here])

    def initialise(self) -> None:
        """Set the state of step 0."""
        config = self.config
        for x in self.block.slabs():
            at = self.block.coordinates(x)
            rho, u = initial.flow(config, at)
            for p in range(Q):
                self.f.sites.interior[p, x] = equilibrium(p, rho, u)
            if config.binary:
                self.set_composition(x, initial.composition(config.binary, config.size, at))

    def set_composition(self, x: slice, phi: Array) -> None:
        """Set φ on the planes `x`. If populations carry it, it is all in the one at rest."""
        assert self.mixture is not None
        self.mixture.load(x, phi)
        if isinstance(self.mixture, LatticeBoltzmann):
            records = np.zeros((x.stop - x.start, *self.block.shape[1:], Q))
            records[..., 0] = phi
            self.mixture.h.write(x, records, 0)

    def step(self, time: int, *, observed: bool) -> bool:
        """Take step `time`, and tell whether the state stayed finite on this rank.

        Unless the step is `observed`, ρ and u are stored only if the next step needs them.
        """
        self.tally[0] = NO_TALLY
        self._set_force(time)
        if self.mixture:
            self.mixture.prepare(self.c, self.tally)
        if self.rho:
            self._store_moments(observed or self.config.open_ends is not None)
        self.f.advance(self._collide)
        for h in self.sets[1:]:
            h.advance(self._collide_order)
        self._apply_boundaries()
        return self._account(self.tally)

    @property
    def can_step_twice(self) -> bool:
        """Whether `step_twice` may come next. The answer is the same on every rank."""
        return self._pairs and not self.f.c.odd

    def step_twice(self, time: int) -> list[bool]:
        """As `step`, for the steps `time` and `time + 1`, to the same bits and in less time."""
        for n in (1, 0):
            self._set_force(time + n)
            self._pair[n], self._tallies[n] = self.c[0], NO_TALLY
        self.f.advance_twice(self._pair, self._tallies, self._apply_boundaries)
        self._set_force(time + 1)
        self._apply_boundaries()
        return [self._account(tally) for tally in self._tallies]

    def _apply_boundaries(self) -> None:
        self.collided = True
        for boundary in self.boundaries:
            boundary.start()
        for boundary in self.boundaries:
            self.wall_momentum += boundary.finish()

    def _account(self, tally: Any) -> bool:
        """Credit the walls with a step's momentum, and tell whether its state was finite."""
        if self.solids.status:
            self.wall_momentum += tuple(tally.solid)
        return math.isfinite(tally.probe)

    def push(self, force: Sequence[float]) -> None:
        """Replace the steady part of the uniform force."""
        self.c.force = self._steady_force = force

    def _set_force(self, time: int) -> None:
        config = self.config
        if config.pulse_frequency:
            phase = math.sin(2.0 * math.pi * config.pulse_frequency * time)
            pairs = zip(self._steady_force, config.pulse_amplitude, strict=True)
            self.c.force = [steady + amplitude * phase for steady, amplitude in pairs]

    def _store_moments(self, both: bool) -> None:
        rho, u = self._stores
        self.c.rho = rho[0] if both else {"at": ffi.NULL}
        self.c.u = u[0] if both or self.mixture else {"at": ffi.NULL}

    def _collide(self, box: Any) -> None:
        self.block.kernels.collide(self.f.c, self.c, box, self.tally)

    def _collide_order(self, box: Any) -> None:
        self.block.kernels.collide_order(self.sets[1].c, self.c, box)

    def moments(self, x: slice) -> tuple[Array, Array]:
        """ρ and u of the last collision on the planes `x`; before any, those of the populations."""
        undone = self.boundaries if self.collided and not self.rho else []
        rules = [rule for boundary in undone for rule in boundary.rules]
        for rule in rules:
            rule.swap(x)
        moments = self._moments(x)
        for rule in rules:
            rule.swap(x)
        return moments

    def _moments(self, *index: slice) -> tuple[Array, Array]:
        """As `moments`, for any part of the block, while no boundary has adjusted its links."""
        if self.collided and self.rho and self.u:
            rho, u = self.rho.interior[0][index], self.u.interior[:, *index]
        else:
            rho, momentum = self.f.moments(*index, collided=self.collided)
            if self.collided:  # j' = j + F, and u = (j + F/2) / ρ
                momentum -= 0.5 * np.reshape(tuple(self.c.force), (3, 1, 1, 1))
            with np.errstate(all="ignore"):
                u = momentum / rho
        if self.config.porous or self.config.colloids:
            solid = self.solids.solid(*index)
            return np.where(solid, self.config.rho0, rho), np.where(solid, 0.0, u)
        return rho, u


def _collision(config: Config, match_ludwig: bool) -> Any:
    """The constants of the collision, as an `lb_fluid`."""
    shear, bulk, slope = config.viscosity, config.bulk_viscosity, 0.0
    binary = config.binary
    if binary and binary.arrhenius and binary.method == "symmetric":
        # η = η₋^((1 − φ/φ*)/2) η₊^((1 + φ/φ*)/2) = √(η₋η₊) exp(slope · φ)
        model = binary.arrhenius
        mean = math.sqrt(model.eta_minus * model.eta_plus)
        shear, bulk = mean, mean * bulk / shear
        slope = 0.5 * math.log(model.eta_plus / model.eta_minus) / model.phistar
    constants = {
        "scheme": SCHEMES[config.relaxation],
        "tau_shear": 3.0 * shear / config.rho0,
        "tau_bulk": 3.0 * bulk / config.rho0,
        "ludwig_defect": match_ludwig,
        "force": config.force,
        "log_viscosity": slope,
    }
    return ffi.new("lb_fluid *", constants)
