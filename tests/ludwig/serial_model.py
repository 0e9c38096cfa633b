"""The model in plain serial NumPy: two arrays, all 19 moments, and no code of the solver."""

import itertools

import numpy as np

CUBE = np.array([e for e in itertools.product((1, 0, -1), repeat=3) if any(e)])
C = np.array([(0, 0, 0), *(e for e in CUBE if e @ e <= 2)])
C2 = (C * C).sum(axis=1)
W = np.choose(C2, [1 / 3, 1 / 18, 1 / 36])
EYE = np.eye(3, dtype=int)
QQ = C[:, :, None] * C[:, None, :] - EYE / 3
CHI1, CHI2 = (2 * C2 - 3) * (3 * C[:, 2] ** 2 - C2), (2 * C2 - 3) * (C[:, 1] ** 2 - C[:, 0] ** 2)
GHOSTS = np.array([CHI1, CHI2, 3 * C2**2 - 6 * C2 + 1, *(CHI1 * C.T), *(CHI2 * C.T)], float)
PAD = 3
INSIDE = (slice(PAD, -PAD),) * 3


def outer(a, b):
    return a[..., :, None] * b[..., None, :]


def populations(rho, j, s):
    return W * (rho[..., None] + 3 * j @ C.T + 4.5 * np.einsum("...ab,pab->...p", s, QQ))


def equilibrium(rho, u):
    return rho[..., None] * populations(np.ones_like(rho), u, outer(u, u))


def at(array, e):
    """The values at x + e. Arrays are padded, so what wraps round here is never used."""
    return np.roll(array, np.negative(e), (0, 1, 2))


class Model:
    def __init__(self, config, dist, solid, phi=None, wetting=(0.0, 0.0), match_ludwig=False):
        self.config, self.match_ludwig, self.time = config, match_ludwig, 0
        self.f, self.h, self.phi = dist[..., :19], dist[..., 19:], phi
        self.u = np.zeros((*config.size, 3))
        self.walls = np.zeros(3)
        self.position = np.indices(np.add(config.size, 2 * PAD)) - PAD
        # -1 and +1 beyond the lattice, for each axis
        self.side = [
            np.clip(x // n, -1, 1) for x, n in zip(self.position, config.size, strict=True)
        ]
        self.solid = self.pad(solid)
        if config.open_ends:  # solids go on through the ends, but Ludwig's are periodic
            self.solid = np.pad(solid, PAD, "wrap" if match_ludwig else "edge")
        self.outside = np.zeros_like(self.solid)
        for axis in range(3):
            if config.walls.axes[axis]:
                self.solid |= self.side[axis] != 0
            elif not config.periodic[axis]:
                self.outside |= self.side[axis] != 0
        self.fluid = ~self.solid[INSIDE]
        self.wetting = [self.pad(value) if np.ndim(value) else value for value in wetting]
        if config.binary and not match_ludwig:
            wall = sum((self.side[a] != 0) * config.walls.axes[a] for a in range(3)) > 0
            own = config.binary.wetting_c, config.binary.wetting_h
            self.wetting = [np.where(wall, *pair) for pair in zip(own, self.wetting, strict=True)]

    def pad(self, array):
        for axis, periodic in enumerate(self.config.periodic):
            widths = [(PAD, PAD) if a == axis else (0, 0) for a in range(array.ndim)]
            array = np.pad(array, widths, "wrap" if periodic else "constant")
        return array

    def step(self):
        config, binary = self.config, self.config.binary
        self.time += 1
        pulse = np.sin(2 * np.pi * config.pulse_frequency * self.time)
        force = np.zeros_like(self.u) + config.force + pulse * np.array(config.pulse_amplitude)
        stress = 0.0
        if self.h.size:
            self.phi = np.where(self.fluid, self.h.sum(axis=-1), self.phi)
            mu, stress = (value[INSIDE] for value in self.potentials())
        elif binary:
            force += self.move_phi(*self.potentials())
        collided = self.collide(force, stress)
        self.f = self.stream(collided, fluid=True)
        if self.h.size:
            j, carried = self.h @ C, self.phi[..., None] * self.u
            second = outer(carried, self.u) + mu[..., None, None] * EYE
            h = populations(0 * mu, j - (j - carried) / (binary.mobility + 0.5), second)
            h[..., 0] += self.phi
            self.h = self.stream(h, fluid=False)

    def potentials(self):
        binary, phi = self.config.binary, self.pad(self.phi)
        seven = binary.gradient == "3d_7pt_fluid"
        stencil = np.array([*EYE, *-EYE]) if seven else CUBE
        d = np.stack([at(phi, e) - phi for e in stencil], axis=-1)
        if binary.gradient == "3d_27pt_solid":
            blocked = np.stack([at(self.solid, e) for e in CUBE], axis=-1)
            g = (d * ~blocked) @ CUBE / np.maximum(~blocked @ CUBE**2, 1)
            c, h = (np.stack([at(v + 0 * phi, e) for e in CUBE], axis=-1) for v in self.wetting)
            surface = -(c * (phi[..., None] + 0.5 * g @ CUBE.T) + h) / binary.kappa
            d = np.where(blocked, surface, d) * ~self.solid[..., None]
        grad, lap = d @ stencil / (2 if seven else 18), d.sum(axis=-1) / (1 if seven else 9)
        a, b, k = binary.a, binary.b, binary.kappa
        bulk = a * phi**2 / 2 + 0.75 * b * phi**4 - k * phi * lap - k * (grad**2).sum(axis=-1) / 2
        return a * phi + b * phi**3 - k * lap, bulk[..., None, None] * EYE + k * outer(grad, grad)

    def move_phi(self, mu, stress):
        binary, phi, u = self.config.binary, self.pad(self.phi), self.pad(self.u)
        if self.config.open_ends and not self.match_ludwig:  # the flow goes on beyond the ends
            side = self.side[list(self.config.walls.axes).index(0)][..., None]
            beyond = np.pad(self.u, [(PAD, PAD)] * 3 + [(0, 0)], "edge")
            u = np.where(side < 0, self.config.open_ends.inflow_u, np.where(side > 0, beyond, u))
        weights = {1: (0, 1, 0), 2: (0, 0.5, 0.5), 3: (-0.213933, 0.927865, 0.286067)}
        far, up, down = weights[binary.advection_order]
        force, change = np.zeros_like(u), np.zeros_like(phi)
        for e in (*EYE, *-EYE):
            blocked = at(self.solid, e)
            speed = 0.5 * (u + at(u, e)) @ e
            leaving = far * at(phi, -e) + up * phi + down * at(phi, e)
            entering = far * at(phi, 2 * e) + up * at(phi, e) + down * phi
            flux = speed * np.where(speed > 0, leaving, entering)
            flux -= binary.mobility * (at(mu, e) - mu + e @ binary.grad_mu)
            change -= flux * ~blocked * ~self.solid
            if binary.force_method == "stress_divergence":
                own = stress @ e
                force -= np.where(blocked[..., None], own, 0.5 * (own + at(own, e)))
                self.walls += own[INSIDE][blocked[INSIDE] & self.fluid].sum(axis=0)
            else:
                slope = np.where(blocked, 0.0, at(mu, e) - mu) + e @ binary.grad_mu
                force -= 0.5 * (phi * slope)[..., None] * e
        self.phi = (phi + change)[INSIDE]
        return force[INSIDE]

    def collide(self, force, stress):
        config, f = self.config, self.f
        eta = np.full(config.size, config.viscosity)
        if config.binary and (model := config.binary.arrhenius):
            x = self.phi / model.phistar
            eta = model.eta_minus ** ((1 - x) / 2) * model.eta_plus ** ((1 + x) / 2)
        tau = 3 * eta / config.rho0
        shear = 1 / (0.5 + tau)
        bulk = 1 / (0.5 + tau * config.bulk_viscosity / config.viscosity)
        scalar, vector = {
            "m10": (1 + 0 * tau, 1 + 0 * tau),
            "bgk": (shear, shear),
            "trt": (shear, np.minimum(2, 0.5 * self.match_ludwig + 1 / (0.5 + 3 / 16 / tau))),
        }[config.relaxation]

        rho, j, s = f.sum(axis=-1), f @ C, np.einsum("...p,pab->...ab", f, QQ)
        u = (j + force / 2) / rho[..., None]
        d = s - rho[..., None, None] * outer(u, u) - stress
        t = np.trace(d, axis1=-2, axis2=-1)[..., None, None] * EYE / 3
        shear, bulk = shear[..., None, None], bulk[..., None, None]
        s = s - shear * (d - t) - bulk * t + (2 - shear) * (outer(u, force) + outer(force, u))
        ghosts = f @ GHOSTS.T
        ghosts[..., 5] += self.match_ludwig * f[..., 4]
        ghosts *= 1 - np.stack(3 * [scalar] + 6 * [vector], axis=-1)
        self.rho = np.where(self.fluid, rho, config.rho0)
        self.u = u * self.fluid[..., None]
        return populations(rho, j + force, s) + W * ((ghosts / (GHOSTS**2 @ W)) @ GHOSTS)

    def stream(self, collided, *, fluid):
        config, walls = self.config, self.config.walls
        sent = self.pad(collided)
        sent[self.outside] = 0.0
        entering = self.entering() if fluid and config.open_ends else 0 * sent
        new = collided.copy()
        for p, c in enumerate(C[1:], 1):
            own, blocked = sent[..., p], at(self.solid, c) & ~self.solid
            back, gain = own.copy(), np.zeros((*own.shape, 3))
            for axis in np.flatnonzero(walls.axes * c):
                crossing, top = at(self.side[axis], c) != 0, int(c[axis] > 0)
                dragged = config.rho0 if fluid or self.match_ludwig else self.pad(self.phi)
                back -= crossing * 6 * W[p] * dragged * c[0] * walls.speeds[top]
            gain += (own + back - 2 * W[p])[..., None] * c
            for axis in np.flatnonzero(walls.axes * c) if fluid and C2[p] == 2 else ():
                normal = c[axis] * EYE[axis]
                slips = (at(self.side[axis], c) != 0) & ~at(self.solid, c - normal)
                share = slips * (walls.slip_top if c[axis] > 0 else walls.slip_bottom)[axis]
                other = at(sent[..., C.tolist().index(list(2 * normal - c))], c - normal)
                back += share * (other - own)
                gain += 2 * share[..., None] * (other - W[p])[..., None] * normal
                gain -= 2 * share[..., None] * (own - W[p])[..., None] * c
            arriving = at(np.where(self.outside, entering[..., -p], sent[..., -p]), c)
            new[..., -p] = np.where(blocked, back, arriving)[INSIDE]
            self.walls += fluid * gain[INSIDE][blocked[INSIDE]].sum(axis=0)
        return np.where(self.fluid[..., None], new, W * fluid)

    def entering(self):
        ends, side = self.config.open_ends, self.side[list(self.config.walls.axes).index(0)]
        rho = np.where(side < 0, np.pad(self.rho, PAD, "edge"), ends.outflow_rho)
        u = np.pad(self.u, [(PAD, PAD)] * 3 + [(0, 0)], "edge")
        return equilibrium(rho, np.where(side[..., None] < 0, ends.inflow_u, u))
