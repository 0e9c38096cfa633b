"""The settings of a composition φ, whatever its free energy is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...vectors import ZERO, Vector
from .config import CahnHilliard

if TYPE_CHECKING:
    from ...config import Config

Pattern = Literal[
    "spinodal",
    "drop",
    "block",
    "patches",
    "block_X",
    "block_Y",
    "block_Z",
    "layer_X",
    "layer_Y",
    "layer_Z",
    "bath",
    "emulsion",
]


@dataclass(frozen=True, kw_only=True)
class InitialPhi:
    """The composition at step 0 (`phi_initialisation`)."""

    kind: Pattern = "spinodal"
    phi0: float = 0.0
    noise: float = 0.1
    seed: int = 13
    drop_radius: float = 8.0  # also of an emulsion's drops
    drop_amplitude: float = 1.0  # likewise: φ outside them
    drop_centred: bool = False
    drops: int = 1  # of an emulsion
    drop_spacing: float = 20.0
    patch_size: int = 1
    patch_volume: float = 0.5
    block_width: float = 10.0  # block_X, _Y and _Z
    layer_share: float = 0.5  # layer_X, _Y and _Z
    from_file: bool = False  # `ludwig_lb.prepare` then replaces the pattern by phi-000000000

    def starting_files(self) -> Mapping[str, str]:
        """As `Physics.starting_files`."""
        return {"phi": "phi_initialisation"} if self.from_file else {}

    def off_centre(self) -> bool:
        """Whether it has a mean that Ludwig gives only to its symmetric free energy."""
        return self.kind == "spinodal" and bool(self.noise and self.phi0)

    def check(self, config: "Config", has_width: bool = True) -> None:
        """As `Physics.check`, for a free energy that `has_width` for its interfaces, or not."""
        reason = f"{self.kind} needs an interface width √(−2K/A), so symmetric_a < 0 < K"
        sharp = self.kind in ("spinodal", "patches", "bath")
        require(has_width or sharp, "phi_initialisation", reason)
        emulsion = self.kind == "emulsion"
        key = "phi_init_emulsion_radius" if emulsion else "phi_init_drop_radius"
        require(self.drop_radius >= 0, key, "cannot be negative")
        require(self.patch_size >= 1, "phi_init_patch_size", "must be at least 1")
        require(0 <= self.patch_volume <= 1, "phi_init_patch_vol", "must be from 0 to 1")
        require(self.block_width >= 0, "phi_init_block_dimension", "cannot be negative")
        require(0 <= self.layer_share <= 1, "phi_init_layer_size", "must be from 0 to 1")
        require(self.drop_spacing >= 1, "phi_init_emulsion_d_centre", "must be at least 1")
        most = config.size[1] * config.size[2]
        require(1 <= self.drops <= most, "phi_init_emulsion_ndrops", f"must be from 1 to {most}")


@dataclass(frozen=True, kw_only=True)
class Arrhenius:
    """A viscosity that depends on the composition (`viscosity_model arrhenius`)."""

    eta_plus: float
    eta_minus: float
    phistar: float

    @property
    def law(self) -> tuple[float, float]:
        """η₀ and s, with η = η₋^((1 − φ/φ*)/2) η₊^((1 + φ/φ*)/2) = η₀ exp(sφ)."""
        slope = 0.5 * math.log(self.eta_plus / self.eta_minus) / self.phistar
        return math.sqrt(self.eta_minus * self.eta_plus), slope


@dataclass(frozen=True, kw_only=True)
class Composition(CahnHilliard):
    """One conserved field."""

    mobility: float
    grad_mu: Vector = ZERO
    inflow_phi: float | None = None  # what enters through an open end (`phi_bc_open`)
    initial: InitialPhi = field(default_factory=InitialPhi)
    arrhenius: Arrhenius | None = None

    @property
    def mobilities(self) -> tuple[float, ...]:
        return (self.mobility,)

    def starting_files(self) -> Mapping[str, str]:
        return self.initial.starting_files()

    def check(self, config: "Config") -> None:
        super().check(config)
        require(self.mobility >= 0, "mobility", "cannot be negative")
        require(self.inflow_phi is None or config.open_ends, "phi_bc_open", "needs lb_bc_open")
        if model := self.arrhenius:
            require(model.eta_plus > 0, "viscosity_arrhenius_eta_plus", "must be above 0")
            require(model.eta_minus > 0, "viscosity_arrhenius_eta_minus", "must be above 0")
            require(model.phistar != 0, "viscosity_arrhenius_phistar", "cannot be 0")


def interface_width(a: float, kappa: float) -> float:
    """√(−2K/A) for ½Aφ² + ¼Bφ⁴ + ½K|∇φ|², or 0 if that has no interfaces."""
    return math.sqrt(-2.0 * kappa / a) if a < 0 < kappa else 0.0
