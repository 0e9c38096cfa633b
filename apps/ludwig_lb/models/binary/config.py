"""The settings of a binary fluid."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...errors import as_in_ludwig, require
from ...physics import Needs, Quantity
from ..conserved.composition import Composition, interface_width
from ..conserved.config import check_stencil

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

Method = Literal["symmetric", "symmetric_noise", "symmetric_lb"]
Gradient = Literal[
    "3d_7pt_fluid", "3d_27pt_fluid", "3d_27pt_solid", "2d_5pt_fluid", "2d_tomita_fluid"
]

POTENTIALS = 7  # μ and the six entries of the stress


@dataclass(frozen=True, kw_only=True)
class Binary(Composition):
    """A binary fluid with the free energy density ½Aφ² + ¼Bφ⁴ + ½K|∇φ|²."""

    a: float
    b: float
    kappa: float
    method: Method = "symmetric"  # finite differences, the same with `Noise`, or populations
    gradient: Gradient = "3d_27pt_fluid"
    wetting_c: float = 0.0  # of walls, and of solids without their own; see `wetting_h_for_angle`
    wetting_h: float = 0.0
    calibration: bool = False  # whether reports give the tension of a drop of φ = −1
    ghost_modes: bool = True  # if not, the collision of symmetric_lb keeps none of the ghosts

    @property
    def width(self) -> float:
        """The interface width ξ = √(−2K/A), or 0 if the fluid does not separate."""
        return interface_width(self.a, self.kappa)

    def free_energy(self) -> str:
        return self.method

    def quantities(self) -> Sequence[Quantity]:
        halo = {"symmetric": self.reach, "symmetric_noise": 3, "symmetric_lb": 1}[self.method]
        return [Quantity("phi", halo=halo, tags=("phi",))]

    def needs(self) -> Needs:
        wetting = (self.wetting_c, self.wetting_h) if self.gradient == "3d_27pt_solid" else None
        if self.method == "symmetric_lb":
            return Needs(moments=True, sets=2, wetting=wetting, doubles=POTENTIALS + 1, shear=True)
        noise = self.method == "symmetric_noise"
        doubles = POTENTIALS + 5 + 3 * noise
        return Needs(velocity=True, wetting=wetting, doubles=doubles, shear=True, noise=noise)

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import FiniteDifferences, LatticeBoltzmann  # this starts MPI

        kind = LatticeBoltzmann if self.method == "symmetric_lb" else FiniteDifferences
        return kind(fluid, suspension, self)

    def lags(self, config: "Config") -> bool:
        """Whether Ludwig has the force of `lagging.py`."""
        flat = config.size[2] == 1 and bool(config.periodic[2]) and not config.walls.axes[2]
        alone = config.free_energy in ("symmetric", "symmetric_noise") and not config.colloids
        deep = self.gradient in ("3d_7pt_fluid", "3d_27pt_fluid")
        return flat and alone and deep and self.force_in(config) == "stress_divergence"

    def departures(self, config: "Config") -> Iterator[str]:
        yield from super().departures(config)
        if self.lags(config):
            yield "Ludwig's 3d stencil finds a slope along z in a lattice one site deep"
        solids = any(config.walls.axes) or config.porous or config.colloids
        if self.method == "symmetric_noise" and solids:
            yield "Ludwig's flux of φ takes μ from inside the solids"
        if any(config.walls.axes) and (self.wetting_c or self.wetting_h):
            yield "Ludwig leaves boundary_walls neutral, whatever the wetting keys say"
        if self.method == "symmetric_lb" and self.arrhenius:
            yield "Ludwig ignores viscosity_model in symmetric_lb"
        if self.method == "symmetric_lb" and any(config.walls.speeds):
            yield "Ludwig's moving walls drag the populations of φ as if φ were 1"

    def _check_settings_act(self, config: "Config") -> None:
        if self.method == "symmetric_lb":
            reason = "symmetric_lb has no rule for φ at open ends; use free_energy symmetric"
            require(not config.open_ends, "lb_bc_open", reason)
            reason = "needs free_energy symmetric" + as_in_ludwig("symmetric_lb ignores it")
            require(config.match_ludwig or not any(self.grad_mu), "grad_mu", reason)
        solids = config.porous or any(config.walls.axes)
        mapped = config.porous and config.porous.with_wetting
        if mapped or (solids and (self.wetting_c or self.wetting_h)):
            self.require_wetting(config, "the map" if mapped else "symmetric_c, _h or _theta")

    def require_wetting(self, config: "Config", source: str) -> None:
        """Refuse a gradient that would ignore the wetting that `source` gives."""
        reason = f"must be 3d_27pt_solid for the wetting from {source}"
        reason += as_in_ludwig("the solids are neutral")
        wets = config.match_ludwig or self.gradient == "3d_27pt_solid"
        require(wets, "fd_gradient_calculation", reason)

    def check(self, config: "Config") -> None:
        reason = "symmetric_lb needs it, since populations carry φ"
        require(config.hydrodynamics or self.method != "symmetric_lb", "hydrodynamics", reason)
        self._check_settings_act(config)
        super().check(config)
        self.initial.check(config, has_width=bool(self.width))
        check_stencil(self.gradient, config)
        separates = self.width and self.b
        require(separates or not self.calibration, "calibration_sigma", "needs A < 0, B and K > 0")
        require(self.kappa >= 0, "symmetric_kappa", "cannot be negative")
        require(self.b >= 0, "symmetric_b", "cannot be negative")
        if self.gradient == "3d_27pt_solid":
            require(self.kappa > 0, "symmetric_kappa", "must be above 0 for 3d_27pt_solid")


def wetting_h_for_angle(degrees: float, kappa: float, b: float) -> float:
    """The H that gives a contact angle when C = 0.

    H = h √(KB), where cos θ = ½[(1 + h)^1.5 − (1 − h)^1.5]; this is that relation's inverse.
    """
    theta = math.radians(degrees)
    c = math.cos(math.acos(math.sin(theta) ** 2) / 3.0)
    h = 2.0 * math.sqrt(c * (1.0 - c))
    return math.copysign(h, math.cos(theta)) * math.sqrt(kappa * b)
