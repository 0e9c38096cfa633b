"""A model that the package has never heard of gets its files, frames, log lines and moves."""

from dataclasses import dataclass, replace

import ludwig_lb as lb
import numpy as np
from launch import on_ranks
from ludwig_lb.physics import Needs, Physics, Quantity

import pgashalo as ph

SIZE, DIFFUSIVITY, STIFFNESS = (6, 5, 7), 0.05, 1e-3


def start(x, y, z):
    return np.stack(np.broadcast_arrays(np.sin(x + 2.0 * y) + 0.1 * z, np.cos(z * x) + 0 * y), -1)


@dataclass(frozen=True, kw_only=True)
class Dyes(Physics):
    """Two dyes, each its own chemical potential, that push the fluid with −STIFFNESS c∇c."""

    def free_energy(self):
        return "dyes"

    def quantities(self):
        return [Quantity("dye", 2, halo=2, file="dyes", tags=("red", "blue"))]

    def needs(self):
        return Needs(velocity=True)

    def build(self, fluid, suspension):
        from ludwig_lb.models import operators
        from ludwig_lb.models.model import Model

        block, force = fluid.block, fluid.force_field()
        dye, u_halo = operators.Evolving(block, "dye", 2, 2), operators.velocity_halo(fluid)

        class Dyeing(Model):
            def initialise(self):
                self.write("dye", slice(None), start(*block.coordinates()))

            def advance(self, time):
                dye.exchange()
                u_halo.exchange()
                operators.potential_force(fluid, dye.now, dye.now, force)
                force.data[...] *= STIFFNESS
                operators.transport(fluid, dye.now, dye.before, fluid.u, 2, dye.now, DIFFUSIVITY)
                dye.swap()

        model = Dyeing(fluid, suspension, self.quantities())
        model.fields["dye"] = dye
        return model


def by_numpy(dye, u):
    """The dyes after a step, and their force."""
    change, force = 0.0, np.empty_like(u)
    for a in range(3):
        above = np.roll(dye, -1, a)
        speed = 0.5 * (u + np.roll(u, -1, a))[..., a, None]
        flux = speed * 0.5 * (dye + above) - DIFFUSIVITY * (above - dye)
        change = change - flux + np.roll(flux, 1, a)
        force[..., a] = -STIFFNESS * (dye * 0.5 * (above - np.roll(dye, 1, a))).sum(axis=-1)
    return dye + change, force


def run_dyes(folder):
    comm, config = ph.world(), lb.Config(size=SIZE, models=(Dyes(),))

    def whole(name):
        return comm.bcast(simulation.gather(name))

    with lb.Simulation(config) as simulation:
        dye, force = by_numpy(start(*(np.indices(SIZE) + 1)), np.zeros((*SIZE, 3)))
        simulation.step()
        np.testing.assert_allclose(whole("vel"), force / 2, atol=1e-16)
        dye, _ = by_numpy(dye, force / 2)
        simulation.step()
        np.testing.assert_allclose(whole("dye"), dye, atol=1e-14)
        assert f"\n[blue] {dye[..., 1].sum():14.7e}" in simulation.statistics()
        lb.write_restart(simulation, folder)
        lb.write_paraview(simulation, folder)
        assert np.array_equal(np.fromfile(f"{folder}/dyes-000000002.001-001"), whole("dye").ravel())
        simulation.step(3)
        unbroken = whole("dye")
    with lb.prepare(replace(config, start=2), folder) as simulation:
        simulation.step(3)
        assert np.array_equal(whole("dye"), unbroken)
    with lb.Simulation(replace(config, hydrodynamics=False)) as simulation:
        simulation.step(2)
        dye = start(*(np.indices(SIZE) + 1))
        for _ in range(2):
            dye, _ = by_numpy(dye, np.zeros((*SIZE, 3)))
        np.testing.assert_allclose(whole("dye"), dye, atol=1e-14)
        assert "Velocity" not in simulation.statistics()


def test_a_new_model_needs_no_change_elsewhere(tmp_path):
    on_ranks(2, run_dyes, str(tmp_path))
    assert b'Name="dye"' in (tmp_path / "paraview/fluid-000000002.vti").read_bytes()
