"""The state of one rank's block, and the phases of a time step."""

import math
from collections import deque
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from ludwig_lb._native import ffi, lib
from ludwig_lb.config import Config
from ludwig_lb.fluid import initial
from ludwig_lb.fluid.block import Block, Sites, lanes_of
from ludwig_lb.fluid.boundaries import boundaries
from ludwig_lb.fluid.d3q19 import Array, Q, W, equilibrium
from ludwig_lb.fluid.packed import PackedPopulations, packed_bytes
from ludwig_lb.fluid.populations import Populations
from ludwig_lb.fluid.solids import PorousMap, Solids

SCHEMES = {"m10": lib.LB_M10, "bgk": lib.LB_BGK, "trt": lib.LB_TRT}
NO_FORCE = np.zeros(3)
SOLID_BYTES = 12  # a site: its status and its link word, and its number while a lattice is packed
MOST_NOTICES = 10_000
NO_TALLY = ffi.new("lb_tally *")[0]


def periodicity(config: Config) -> tuple[bool, ...]:
    """The axes along which ghosts are periodic images. As in Ludwig, a model's ignore walls."""
    pairs = zip(config.periodic, config.walls.axes, strict=True)
    return tuple(bool(periodic and (config.halo or not wall)) for periodic, wall in pairs)


def is_flat(config: Config) -> bool:
    """Whether every site is its own neighbour along z."""
    return config.size[2] == 1 and bool(config.periodic[2]) and not config.walls.axes[2]


def keeps_moments(config: Config) -> bool:
    """Whether ρ and u are stored. Else they follow from the populations, at no cost in memory."""
    return config.needs.moments or config.needs.velocity


def bytes_needed(config: Config, shape: tuple[int, ...], pores: float | None = None) -> int:
    """About how much memory a block of this shape takes; if it is packed, with so many `pores`."""
    if pores is not None:
        return SOLID_BYTES * math.prod(n + 2 for n in shape) + packed_bytes(config, pores)
    doubles = Q * config.needs.sets + 4.0 * keeps_moments(config) + config.needs.doubles
    doubles += 0.5 * bool(config.colloids)
    if config.porous or config.colloids or any(periodic == 0 for periodic in periodicity(config)):
        doubles += 3.0 if config.halo else 0.75
    single = config.precision == "single"
    doubles += 0.5 * bool(config.porous) - 0.5 * Q * single
    (nx, ny, nz), lanes = shape, lanes_of(np.float32 if single else np.float64)
    sites = (nx + 2) * (ny + 2) * (1 if is_flat(config) else -(-nz // lanes) * lanes + lanes)
    return 0 if 0 in shape else math.ceil(8 * doubles) * sites


class Fluid:
    """Everything that depends on the partition. Building it is collective."""

    def __init__(
        self,
        config: Config,
        grid: ph.Grid,
        transport: str | None,
        porous: PorousMap | None,
        time: int,
        *,
        packed: bool,
    ) -> None:
        self.config = config
        self.time = time  # the step that is being taken, or else the last one
        needs = config.needs
        self.block = block = Block(grid, transport, flat=is_flat(config))
        self.solids = Solids(block, config, porous)
        rest = config.rho0 * (config.precision == "single")
        self.packed = PackedPopulations(block, self.solids, rest) if packed else None
        names = [] if packed else ["f", *["h"] * (needs.sets - 1)]
        self.sets = [Populations(block, self.solids, name, rest) for name in names]
        self.stored: Sequence[Populations | PackedPopulations] = (
            [self.packed] if self.packed else self.sets
        )
        if not (packed or config.colloids or needs.velocity or needs.sets > 1):
            self.f.index_pores()
        constants = {
            "scheme": SCHEMES[config.relaxation],
            "ludwig_defect": config.match_ludwig,
            "force": config.force,
        }
        self.c = ffi.new("lb_fluid *", constants)
        self.c.tau_shear = 3.0 * config.viscosity / config.rho0
        self.c.tau_bulk = 3.0 * config.bulk_viscosity / config.rho0
        self._steady_force: Sequence[float] = config.force
        self._passing_force: Array = NO_FORCE
        self.tally = ffi.new("lb_tally *")
        self.wall_momentum = np.zeros(3)  # this rank's share, since the run began
        self.collided = False  # whether ρ and u of a collision are at hand
        self.observed = False  # whether this step stores them even if nothing keeps them
        self._early: list[range] = []  # planes that have collided in this step already
        self.notices: deque[str] = deque(maxlen=MOST_NOTICES)
        self.remarks: list[str] = []  # for this step's report
        self._force: Sites | None = None
        self._force_is_overwritten = False

        self.rho: Sites | None = None
        self.u: Sites | None = None
        self.u_field: ph.Field | None = None
        if keeps_moments(config):
            self.rho = block.private(1)
            self.rho.data[...] = config.rho0
            if needs.velocity:
                self.u, self.u_field = block.shared("u", 3, 1)
            else:
                self.u = block.private(3)
        # Whether every step stores them, and not just one that is observed.
        self.keeps_density = config.open_ends is not None
        self.keeps_velocity = needs.velocity
        self.boundaries = list(boundaries(block, config, self.solids, self.sets, self._moments))
        self._pointers = [sites.pointer for sites in (self.rho, self.u) if sites]

        # Two steps share a pass over memory if no more than the block's faces come between them.
        self._pairs = packed or (needs.pairs and not (keeps_moments(config) or block.flat))
        self._pair, self._tallies = ffi.new("lb_fluid[2]"), ffi.new("lb_tally[2]")
        faces = [boundary.face for boundary in self.boundaries]
        if not packed:
            self.f.plan_pairs([face.side for face in faces if face.axis == 2 and face.here])

    @property
    def f(self) -> Populations:
        """The flow's populations on the whole block. With any model or particle, they exist."""
        return self.sets[0]

    def initialise(self) -> None:
        """Set the state of step 0."""
        config = self.config
        for x in self.block.slabs():
            at = self.block.coordinates(x)
            rho, u = initial.flow(config, at)
            for p in range(Q):
                self.stored[0].fill(p, x, equilibrium(p, rho, u))

    @property
    def stepped(self) -> bool:
        """Whether the run is past its opening report."""
        return self.time > self.config.start

    def say(self, line: str) -> None:
        """Put a line in the log. As in Ludwig, in a step that reports it follows the particles'."""
        every = self.config.output.statistics_every
        reported = self.stepped and every > 0 and self.time % every == 0
        (self.remarks if reported else self.notices).append(line)

    def force_field(self, overwritten: bool = False) -> Sites:
        """A force for each site. It starts each step at zero, unless it is `overwritten`."""
        self._force = self._force or self.block.private(3)
        self._force_is_overwritten |= overwritten
        self.c.local_force = self._force.c
        return self._force

    @cached_property
    def generators(self) -> Sites:
        """Each site's source of thermal noise, which `Noise` seeds."""
        return self.block.private(4, dtype=np.uint32)

    def add_uniform_force(self, force: Sequence[float] | Array) -> None:
        """Add to the force on every fluid site, in this step."""
        self._passing_force = self._passing_force + force

    def set_viscosity(self, shear: float, slope: float) -> None:
        """Make the viscosity `shear` · exp(`slope` · `c.phi`). The bulk one keeps its ratio."""
        config = self.config
        bulk = shear * config.bulk_viscosity / config.viscosity
        self.c.tau_shear, self.c.tau_bulk = 3.0 * shear / config.rho0, 3.0 * bulk / config.rho0
        self.c.log_viscosity = slope

    def begin_step(self) -> None:
        self.time += 1
        self.remarks.clear()
        self.tally[0] = NO_TALLY
        self._passing_force = NO_FORCE
        if self._force and not self._force_is_overwritten:
            self._force.data[...] = 0.0

    def collide_early(self, x: slice) -> tuple[Any, Any, Any]:
        """For a model that alone pushes the fluid, and will collide the planes `x` in its own pass:
        the kernels, the lattice and the `lb_fluid`. The step's sweep then leaves them out."""
        self._prepare_collision()
        self._early.append(self.block.ranges(x)[0])
        return self.f.kernels, self.f.c, self.c

    def _prepare_collision(self) -> None:
        self._set_force(self.time)
        if self.rho:
            self._store_moments(self.observed or self.keeps_density)

    def collide_and_stream(self) -> None:
        if not self.config.hydrodynamics:
            return
        self._prepare_collision()
        if self.packed:
            self.packed.advance(self.c, self.tally)
            return
        self.f.advance(self._collide_rest if self._early else self.collide)
        self._early.clear()
        for h in self.sets[1:]:
            h.advance(self._collide_order)

    def end_step(self) -> bool:
        """Apply the boundaries, and tell whether the state stayed finite on this rank."""
        if self.config.hydrodynamics:
            self._apply_boundaries()
        return self._account(self.tally)

    @property
    def can_step_twice(self) -> bool:
        """Whether `step_twice` may come next. The answer is the same on every rank."""
        return self._pairs and not self.stored[0].odd

    def step_twice(self) -> list[bool]:
        """Two whole steps, to the same bits and in less time. Tells whether each stayed finite."""
        time = self.time + 1
        self.time += 2
        for n in (1, 0):
            self._set_force(time + n)
            self._pair[n], self._tallies[n] = self.c[0], NO_TALLY
        self.stored[0].advance_twice(self._pair, self._tallies, self._apply_boundaries)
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
            self.wall_momentum += [self.block.exact(part) for part in tally.solid]
        return math.isfinite(tally.probe)

    def push(self, force: Sequence[float]) -> None:
        """Replace the steady part of the uniform force."""
        self._steady_force = force

    def pulse(self, time: int) -> list[float]:
        """The pulsating part of the uniform force."""
        phase = math.sin(2.0 * math.pi * self.config.pulse_frequency * time)
        return [amplitude * phase for amplitude in self.config.pulse_amplitude]

    def _set_force(self, time: int) -> None:
        force = self._steady_force
        if self.config.pulse_frequency:
            force = [steady + pulse for steady, pulse in zip(force, self.pulse(time), strict=True)]
        if self._passing_force is not NO_FORCE:
            force = (self._passing_force + force).tolist()
        self.c.force = list(force)

    def _store_moments(self, both: bool) -> None:
        rho, u = self._pointers
        self.c.rho = rho[0] if both else {"at": ffi.NULL}
        self.c.u = u[0] if both or self.keeps_velocity else {"at": ffi.NULL}

    def collide(self, box: Any) -> None:
        """Collide and stream the fluid in an `lb_box`."""
        self.f.kernels.collide(self.f.c, self.c, box, self.tally)

    def _collide_rest(self, box: Any) -> None:
        """As `collide`, but for the planes that collided early."""
        rest, first, end = ffi.new("lb_box *", box[0]), box.lo[0], box.hi[0]
        for done in (*sorted(self._early, key=min), range(end, end)):
            rest.lo[0], rest.hi[0] = first, min(end, done.start)
            self.collide(rest)
            first = max(first, done.stop)

    def _collide_order(self, box: Any) -> None:
        self.block.kernels.collide_order(self.sets[1].c, self.c, box)

    def read(self, name: str, x: slice) -> NDArray[Any]:
        """One of the fluid's own quantities on the planes `x`, with its components last."""
        if name == "solid":
            return self.solids.solid(x)
        if name != "dist":
            rho, u = self.moments(x)
            return rho if name == "rho" else np.moveaxis(u, 0, -1)
        solid = self.solids.solid(x)
        values = np.empty((*solid.shape, Q * len(self.stored)))
        for n, populations in enumerate(self.stored):
            populations.read(x, values, n * Q)
        values[solid] = np.pad(self.config.rho0 * W, (0, values.shape[-1] - Q))
        return values

    def write(self, name: str, x: slice, values: Array) -> None:
        """The reverse of `read`, from a C-ordered array."""
        if name == "dist":
            for n, populations in enumerate(self.stored):
                populations.write(x, values, n * Q)
            self.collided = False
        elif name == "rho" and self.rho:
            self.rho.interior[0, x] = np.where(self.solids.solid(x), self.config.rho0, values)
        elif name == "vel" and self.u:
            self.u.interior[:, x] = np.where(self.solids.solid(x), 0, np.moveaxis(values, -1, 0))
            self.collided = True

    def state(self) -> list[Sites]:
        """The arrays that one step hands to the next, but for packed populations."""
        arrays = [populations.sites for populations in self.sets]
        return [*arrays, self.u] if self.u and self.keeps_velocity else arrays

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
            rho, momentum = self.stored[0].moments(*index, collided=self.collided)
            if self.collided:  # j' = j + F, and u = (j + F/2) / ρ
                momentum -= 0.5 * np.reshape(tuple(self.c.force), (3, 1, 1, 1))
            with np.errstate(all="ignore"):
                u = momentum / rho
        if self.config.porous or self.config.colloids:
            solid = self.solids.solid(*index)
            return np.where(solid, self.config.rho0, rho), np.where(solid, 0.0, u)
        return rho, u
