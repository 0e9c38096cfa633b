"""The settings of a binary fluid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ...errors import as_in_ludwig, require
from ...physics import Needs, Physics, Quantity
from ...vectors import ZERO, Vector

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

Method = Literal["symmetric", "symmetric_lb"]
Pattern = Literal["spinodal", "drop", "block", "patches"]
Gradient = Literal["3d_7pt_fluid", "3d_27pt_fluid", "3d_27pt_solid"]
ForceMethod = Literal["stress_divergence", "phi_gradmu", "no_force"]

POTENTIALS = 7  # μ and the six entries of the stress


@dataclass(frozen=True, kw_only=True)
class InitialPhi:
    """The composition at step 0 (`phi_initialisation`)."""

    kind: Pattern = "spinodal"
    phi0: float = 0.0
    noise: float = 0.1
    seed: int = 13
    drop_radius: float = 8.0
    drop_amplitude: float = 1.0
    drop_centred: bool = False
    patch_size: int = 1
    patch_volume: float = 0.5
    from_file: bool = False  # `ludwig_lb.prepare` then replaces the pattern by phi-000000000


@dataclass(frozen=True, kw_only=True)
class Arrhenius:
    """A viscosity that depends on the composition (`viscosity_model arrhenius`)."""

    eta_plus: float
    eta_minus: float
    phistar: float


@dataclass(frozen=True, kw_only=True)
class Binary(Physics):
    """A binary fluid with the free energy density ½Aφ² + ¼Bφ⁴ + ½K|∇φ|²."""

    a: float
    b: float
    kappa: float
    mobility: float
    method: Method = "symmetric"  # finite differences, or LB
    gradient: Gradient = "3d_27pt_fluid"
    advection_order: int = 1
    force_method: ForceMethod = "stress_divergence"
    grad_mu: Vector = ZERO
    wetting_c: float = 0.0  # of walls, and of solids without their own; see `wetting_h_for_angle`
    wetting_h: float = 0.0
    initial: InitialPhi = field(default_factory=InitialPhi)
    arrhenius: Arrhenius | None = None

    @property
    def width(self) -> float:
        """The interface width ξ = √(−2K/A)."""
        return math.sqrt(-2.0 * self.kappa / self.a)

    def free_energy(self) -> str:
        return self.method

    def quantities(self) -> Sequence[Quantity]:
        return [Quantity("phi", halo=1 if self.method == "symmetric_lb" else 2, tags=("phi",))]

    def needs(self) -> Needs:
        wetting = (self.wetting_c, self.wetting_h) if self.gradient == "3d_27pt_solid" else None
        if self.method == "symmetric_lb":
            return Needs(moments=True, sets=2, wetting=wetting, doubles=POTENTIALS + 1)
        return Needs(velocity=True, wetting=wetting, doubles=POTENTIALS + 5)

    def starting_files(self) -> Mapping[str, str]:
        return {"phi": "phi_initialisation"} if self.initial.from_file else {}

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import FiniteDifferences, LatticeBoltzmann  # this starts MPI

        kind = LatticeBoltzmann if self.method == "symmetric_lb" else FiniteDifferences
        return kind(fluid, suspension, self)

    def departures(self, config: "Config") -> Iterator[str]:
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
        start = self.initial
        require(self.mobility >= 0, "mobility", "cannot be negative")
        require(self.kappa >= 0, "symmetric_kappa", "cannot be negative")
        require(self.b >= 0, "symmetric_b", "cannot be negative")
        order = self.advection_order
        reason = f"ludwig-lb has orders 1, 2 and 3, not {order}"
        require(order in (1, 2, 3), "fd_advection_scheme_order", reason)
        if start.kind in ("drop", "block"):
            reason = f"{start.kind} needs an interface width √(−2K/A), so symmetric_a < 0 < K"
            require(self.a < 0 < self.kappa, "phi_initialisation", reason)
        if self.gradient == "3d_27pt_solid":
            require(self.kappa > 0, "symmetric_kappa", "must be above 0 for 3d_27pt_solid")
        require(start.drop_radius >= 0, "phi_init_drop_radius", "cannot be negative")
        require(start.patch_size >= 1, "phi_init_patch_size", "must be at least 1")
        require(0 <= start.patch_volume <= 1, "phi_init_patch_vol", "must be from 0 to 1")
        if model := self.arrhenius:
            require(model.eta_plus > 0, "viscosity_arrhenius_eta_plus", "must be above 0")
            require(model.eta_minus > 0, "viscosity_arrhenius_eta_minus", "must be above 0")
            require(model.phistar != 0, "viscosity_arrhenius_phistar", "cannot be 0")


def wetting_h_for_angle(degrees: float, kappa: float, b: float) -> float:
    """The H that gives a contact angle when C = 0.

    H = h √(KB), where cos θ = ½[(1 + h)^1.5 − (1 − h)^1.5]; this is that relation's inverse.
    """
    theta = math.radians(degrees)
    c = math.cos(math.acos(math.sin(theta) ** 2) / 3.0)
    h = 2.0 * math.sqrt(c * (1.0 - c))
    return math.copysign(h, math.cos(theta)) * math.sqrt(kappa * b)
