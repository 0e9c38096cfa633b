"""The particles of a running simulation: their part of each step, and of the statistics."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ColloidError, InputError
from ..fluid.block import Sites
from ..fluid.d3q19 import Array, C, W
from ..fluid.fluid import Fluid
from ..fluid.statistics import vector_line
from ._native import ffi, lib
from .calibration import Calibration
from .config import RandomSpheres
from .coupling import Coupling, items, steady_force, world_of
from .forces import Forces, numbers_of
from .network import RAW_PARTICLE, RAW_REFILL, RAW_SUMS, Network, deliver, pointer
from .refusals import AT_START, IN_THE_RUN, check_records, periodic_axes, position_key, remarks
from .state import PARTICLE, SUBGRID, Particles, masses
from .subgrid import seed_noise

TOUCHING = 1e-12  # spheres that overlap by less than this only touch
LONGEST_RANGE = 2  # in lengths of the box, each of which brings more periodic images
MOTIONS = 6  # the first numbers of a `colloid_sums` are the external force and torque
FACES = ffi.offsetof("colloid_sums", "faces") // 8  # the numbers between are the fluid's
CHANGE = np.dtype(
    {
        "names": ["site", "copy", "covered"],
        "formats": ["3i4", "i4", "i4"],
        "itemsize": ffi.sizeof("colloid_change"),
    }
)


class Suspension:
    """Some particles, given to any ranks, placed in a Fluid that holds nothing yet.

    Building it is collective, as are the steps, the reports and `total`. From `begin_step` to
    `end_step`, models may read `owner`, `copies` and `changes`, and add to `external`.
    """

    def __init__(self, fluid: Fluid, particles: Particles, time: int) -> None:
        config, grid = fluid.config, fluid.block.grid
        assert config.colloids
        self._fluid, self._colloids, self._grid = fluid, config.colloids, grid
        self._world = world_of(config)
        self._trouble: tuple[float, str] = (math.inf, "")
        self._networks: list[Network] = []
        check_records(grid.comm, config, particles)
        mine = deliver(grid.comm, grid.partition, particles)
        self._owned: NDArray[Any] = mine.view(RAW_PARTICLE)

        largest = [mine[name].max(initial=0.0) for name in ("a0", "ah")]
        wet = mine["c"].any() or mine["h"].any()
        solid = np.count_nonzero(fluid.solids.solid())
        mass = masses(mine, config.colloids.density).sum()
        facts = np.array(grid.comm.allgather([*largest, wet, len(mine), solid, mass]), float)
        (a0, ah, wet), (count, solid, mass) = facts[:, :3].max(axis=0), facts[:, 3:].sum(axis=0)
        self.count = int(count)
        subgrid = fluid.block.largest((mine["bc"] == SUBGRID).any())
        self._spread_onto = fluid.force_field().pointer if subgrid else None
        self._open_sites = math.prod(config.size) - int(solid)

        self.calibration = None
        if config.colloids.calibration:
            if count != 1 or not ah:
                raise InputError.of("calibration", "needs exactly one colloid, with its ah")
            self.calibration = Calibration(config, ah)
            self._world.gravity = self.calibration.force.tolist()
        self._steady = np.array(steady_force(config))
        self._weight = count * np.array(tuple(self._world.gravity))
        self._weight += mass * np.array(config.colloids.buoyancy)

        self._forces = Forces(config, int(count), a0, ah)
        lengths = np.compress(periodic_axes(config), config.size)
        if self._forces.range > LONGEST_RANGE * lengths.min(initial=max(config.size)):
            raise ColloidError(
                f"the forces between colloids reach {self._forces.range:g} sites, "
                f"more than {LONGEST_RANGE} times around the box"
            )
        self._scratch = ffi.new("colloid_survey *")
        self.wetted = bool(wet)  # whether any particle has a C or an H
        self._coupling = Coupling(fluid, self.wetted)
        if time == config.start:
            for line in remarks(grid.comm, config, mine):
                fluid.say(line)
        self.owner = self._coupling.owner  # for each site, 1 + its number in `copies`, or 0
        self._surveyor: Network | None = None
        reach = max(a0 + self._coupling.depth + self._world.drift, self._forces.range)
        reach = max(reach, lib.SUBGRID_REACH * bool(subgrid))
        self._network = self._connect(reach)
        self._copies = self._network.share(self._owned)
        self._sums = np.zeros(len(self._copies), RAW_SUMS)
        self._remap(ffi.NULL)
        if time:  # in a run without repulsion, spheres may have come to overlap
            self._world.trouble = lib.COLLOID_FINE
        else:
            self._refuse_overlaps(2.0 * max(a0, ah) if count > 1 else 0.0)

    def _connect(self, reach: float) -> Network:
        block, periodic = self._fluid.block, periodic_axes(self._fluid.config)
        self._networks.append(Network(block.grid, periodic, reach, block.transport))
        return self._networks[-1]

    def _refuse_overlaps(self, diameter: float) -> None:
        spheres = self._colloids.spheres
        clearance = max(0.0, spheres.clearance) if isinstance(spheres, RandomSpheres) else 0.0
        forces = self._forces.widened(diameter + clearance, clearance)
        copies = self._connect(forces.range).share(self._owned).view(PARTICLE)
        copies["ah"] = np.where(copies["ah"] > 0, copies["ah"], copies["a0"]) - TOUCHING
        if not clearance:  # without a potential, subgrid particles pass through each other
            copies["ah"][copies["bc"] == SUBGRID] = -TOUCHING
        probe = self._probe(forces, copies, self._scratch)
        self._networks.pop().close()
        also = f", or comes within colloid_random_dh = {clearance:g}" if clearance else ""
        found = [
            (AT_START[world.trouble].format(*world.culprits, clearance=also), max(world.culprits))
            for world in (self._world, probe)
            if world.trouble
        ]
        if everyones := sorted(itertools.chain(*self._grid.comm.allgather(found))):
            self.close()
            reason, culprit = everyones[0]
            raise ColloidError.of(position_key(self._fluid.config, culprit), reason)

    def _probe(self, forces: Any, copies: NDArray[Any], survey: Any) -> Any:
        """Work out the forces only for what that finds; returns a `colloid_world` with it."""
        world = ffi.new("colloid_world *", self._world[0])
        world.trouble = lib.COLLOID_FINE
        sums = pointer("colloid_sums", np.zeros(len(copies), RAW_SUMS))
        lib.colloid_interact(world, forces, pointer("colloid", copies), sums, len(copies), survey)
        return world

    def _remap(self, sums: Any) -> None:
        self.owner.data[...] = 0
        routes = pointer("colloid_route", self._network.routes)
        copies = pointer("colloid", self._copies)
        lib.colloid_remap(
            self._world, self._coupling.c, copies, sums, len(copies), routes, len(routes)
        )

    def begin_step(self, time: int) -> bool:
        """Move the particles and their solid sites. Returns whether the step must keep its u."""
        world, block, network = self._world, self._coupling.c, self._network
        world.step = time
        rebuild = time % self._colloids.rebuild_every == 0
        lib.colloid_move(world, pointer("colloid", self._owned), len(self._owned), rebuild)
        self._copies = network.share(self._owned)
        count = len(self._copies)
        self._sums = np.zeros(count, RAW_SUMS)
        copies, sums = pointer("colloid", self._copies), pointer("colloid_sums", self._sums)

        self._remap(sums)
        refills = network.post(items(block.refills, RAW_REFILL))
        lib.colloid_fill(
            world, block, copies, sums, pointer("colloid_refill", refills), len(refills)
        )
        lib.colloid_find_links(world, block, copies, sums)
        self._coupling.protect_exposed_links()
        if block.spare_phi:
            totals = pointer("colloid_sums", network.total(self._sums))
            lib.colloid_return_phi(block, copies, totals, count)

        if self._fluid.config.pulse_frequency and not world.match_ludwig:
            world.site_force = (self._steady + self._fluid.pulse(time)).tolist()
        lib.colloid_interact(world, self._forces.c, copies, sums, count, self._scratch)
        if self._weight.any():  # the fluid bears it, so that the whole does not accelerate
            self._fluid.push((self._steady - self._weight / max(1, self._fluid_sites())).tolist())
        return bool(self._spread_onto or (self.calibration and self.calibration.due(time)))

    def add_force(self) -> None:
        """Before the collision, hand the force on the subgrid particles on to the fluid."""
        if self._spread_onto:
            totals = pointer("colloid_sums", self._network.total(self._sums))
            copies, sums = pointer("colloid", self._copies), pointer("colloid_sums", self._sums)
            lib.colloid_spread(
                self._coupling.c, self._spread_onto, copies, totals, sums, len(copies)
            )

    def heat(self, temperature: float, stream: int, seed: tuple[int, ...] | None) -> None:
        """Collective: give lubrication the noise of a `stream`, and the subgrid particles theirs.

        With a `seed`, the particles begin a new sample.
        """
        self._world.temperature, self._world.stream = temperature, stream
        seed_noise(self._grid.comm, self._owned.view(PARTICLE), seed)

    def end_step(self, time: int) -> None:
        """After the collision: exchange momentum with the fluid over the links."""
        world, block, count = self._world, self._coupling.c, len(self._copies)
        copies = pointer("colloid", self._copies)
        flowing = self._fluid.config.hydrodynamics
        if flowing:
            lib.colloid_sum_links(world, block, copies, pointer("colloid_sums", self._sums))
            lib.colloid_interpolate(block, copies, pointer("colloid_sums", self._sums), count)
        else:  # the particles have their inertia alone
            _numbers(self._sums)[:, MOTIONS:FACES] = 0.0
        totals = pointer("colloid_sums", self._network.total(self._sums))
        lib.colloid_accelerate(world, copies, totals, count)
        if flowing:
            lib.colloid_bounce(world, block, copies, totals, count)
        # Every copy is now up to date, so the one whose block has the centre takes over.
        self._owned = self._copies.compress(self._copies.view(PARTICLE)["home"])

        self._fluid.wall_momentum += tuple(world.wall_momentum)
        world.wall_momentum = (0.0, 0.0, 0.0)
        if world.trouble and time < self._trouble[0]:
            reason = IN_THE_RUN[world.trouble].format(*world.culprits)
            self._trouble = (time, f"at step {time}, {reason}")
        if self.calibration and self.calibration.due(time):
            assert self._fluid.u
            mine, flow = self._owned.view(PARTICLE), self._fluid.u.interior.sum(axis=(1, 2, 3))
            relative = mine["v"].sum(axis=0) - flow / self._fluid_sites()
            self.calibration.sample(
                *self._fluid.block.total(np.array([mine["drag"].sum(axis=0), relative]))
            )

    @property
    def copies(self) -> Particles:
        """The particles in or near this block, once for each image. Each lies at r + shift."""
        return self._copies.view(PARTICLE)

    @property
    def external(self) -> Array:
        """This rank's share of the force and the torque on each copy, in this step."""
        return _numbers(self._sums)[:, :MOTIONS]

    @property
    def changes(self) -> NDArray[Any]:
        """Each `site`, owned or a ghost, that a `copy` has just `covered` or uncovered."""
        return items(self._coupling.c.changes, CHANGE)

    def changed(self, covered: bool) -> NDArray[np.int32]:
        """The indices, as rows, of the owned sites that were just covered, or uncovered."""
        sites = self.changes["site"][self.changes["covered"] == covered]
        return np.asarray(sites[((sites >= 0) & (sites < self._fluid.block.shape)).all(axis=1)])

    def refill(self, field: Sites) -> None:
        """Give each uncovered site the w-weighted mean of its neighbours that were fluid before.

        The field's ghosts must be filled. A site with no such neighbour keeps its values.
        """
        uncovered, status = self.changed(covered=False), self._fluid.solids.status
        if not len(uncovered):
            return
        assert status
        around = uncovered[None] + C[1:, None]
        changed = tuple((self.changes["site"] + status.depth).T)
        now = status.data[0][changed]
        status.data[0][changed] = self.changes["covered"] == 0
        was_fluid = status.data[0][tuple(np.moveaxis(around + status.depth, -1, 0))] == 0
        status.data[0][changed] = now
        values = field.data[:, *np.moveaxis(around + field.depth, -1, 0)]
        weights = W[1:, None] * was_fluid
        total = sum(np.where(w, w * values[:, p], 0.0) for p, w in enumerate(weights))
        weight = np.asarray(sum(weights))
        found = weight > 0
        field.interior[:, *uncovered[found].T] = np.asarray(total)[:, found] / weight[found]

    def total(self, values: Array) -> Array:
        """Collective: from a row for each copy, the sums over each particle's copies."""
        sums = np.zeros(len(self._copies), RAW_SUMS)
        _numbers(sums)[:, : values.shape[1]] = values
        return _numbers(self._network.total(sums))[:, : values.shape[1]].copy()

    def paint_velocity(self, u: Sites) -> None:
        """Set `u` at the owned sites that are covered to U + Ω×(x − centre)."""
        lib.colloid_paint_velocity(self._coupling.c, pointer("colloid", self._copies), u.pointer)

    def feel(self, stress: Sites, turning: bool = False) -> None:
        """From now on, take the reaction of this stress on the particles' faces from the walls.

        If `turning`, they feel its moment too.
        """
        self._coupling.point("stress", stress)
        self._coupling.c.symmetric = len(stress.data) == 6
        self._coupling.c.turning = turning

    def conserve(self, mean: float, scalar: Sites, spare: Sites | None = None) -> None:
        """Give back to the fluid the excess over `mean` that covering sites takes from a scalar.

        With a `spare` buffer it moves by finite differences; else the second populations carry it.
        """
        self._world.phi0 = mean
        self._coupling.point("phi", scalar)
        if spare:
            self._coupling.point("spare_phi", spare)

    def held_scalar(self) -> float:
        """Collective: how much of that scalar the particles have yet to give back."""
        return float(self._fluid.block.total(self._owned.view(PARTICLE)["delta_phi"].sum()))

    def _fluid_sites(self) -> int:
        covered, total = np.array([self._coupling.c.covered]), np.zeros(1, np.int64)
        self._grid.comm.Allreduce(covered, total)
        return self._open_sites - int(total[0])

    def raise_trouble(self, before: float) -> None:
        """Raise on every rank if a particle has gone wrong on any, before the step `before`."""
        if -self._fluid.block.largest(-self._trouble[0]) < before:
            raise ColloidError(min(self._grid.comm.allgather(self._trouble))[1])

    def particles(self) -> Particles:
        """A copy of this rank's particles, by index, with their centres inside the box."""
        mine: Particles = self._owned.view(PARTICLE)
        mine = mine[np.argsort(mine["index"])]
        end = np.nextafter(np.array(self._fluid.config.size) + 0.5, 0)
        anchored = mine["anchor"] == mine["r"]
        mine["r"] = np.clip(mine["r"] + mine["shift"], 0.5, end)
        mine["anchor"] = np.where(anchored, mine["r"], mine["anchor"] + mine["shift"])
        mine["shift"] = 0
        return mine

    def momentum(self) -> Array:
        """Collective: that of all particles."""
        mine = self._owned.view(PARTICLE)
        mine = mine[mine["bc"] != SUBGRID]  # they have no inertia
        return self._fluid.block.total(masses(mine, self._colloids.density) @ mine["v"])

    def report(self) -> str:
        """Ludwig's particle statistics: after the last step's move, before its new velocities."""
        forces, survey, copies = self._forces, self._forces.survey(), self._copies
        if any(forces.cell):
            self._surveyor = self._surveyor or self._connect(
                max(2 * max(forces.cell), forces.range)
            )
            copies = self._surveyor.share(self._owned)
        self._probe(forces.widened(2 * math.hypot(*forces.cell)), copies, survey)
        v = self._owned.view(PARTICLE)["old_v"]
        mine = numbers_of(survey), v.min(axis=0, initial=math.inf), v.max(axis=0, initial=-math.inf)
        surveys, least, most = zip(*self._grid.comm.allgather(mine), strict=True)
        lines = [
            "",
            "Particle statistics:",
            *forces.report(surveys),
            "",
            "Colloid velocities - x y z",
        ]
        lines += [
            vector_line("minimum", np.min(least, axis=0)),
            vector_line("maximum", np.max(most, axis=0)),
        ]
        return "\n".join(lines) + "\n"

    @property
    def exchange_seconds(self) -> float:
        timings = [mailbox.timings for mailbox in self._network.mailboxes]
        return sum(timing.copying + timing.waiting for timing in timings)

    def close(self) -> None:
        for network in self._networks:
            network.close()


def _numbers(sums: NDArray[Any]) -> Array:
    """Some `colloid_sums`, as a row of numbers each."""
    return sums.view(np.float64).reshape(len(sums), RAW_SUMS.itemsize // 8)
