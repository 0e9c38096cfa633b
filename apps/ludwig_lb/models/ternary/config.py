"""The settings of a mixture of three fluids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ...errors import as_in_ludwig, require
from ...physics import Quantity
from ...vectors import Vector
from ..conserved.config import ForceMethod
from ..conserved.two_fields import TwoFields

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

Regions = Literal[
    "ternary_X", "2d_double_emulsion", "2d_tee", "2d_lens", "2d_double_drop", "from_file"
]
CIRCLES = {"2d_lens": ("lens",), "2d_double_drop": ("drop1", "drop2")}


@dataclass(frozen=True, kw_only=True)
class InitialTernary:
    """Where each fluid is at step 0 (`ternary_initialisation`)."""

    kind: Regions = "ternary_X"
    cuts_x: tuple[float, ...] = ()  # as shares of the length; empty for Ludwig's defaults
    cuts_y: tuple[float, ...] = ()
    circles: tuple[Vector, ...] = ()  # x, y and the radius of the lens, or of the two drops
    step: int = 0  # from_file: that of the phi file

    @property
    def cuts(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Those in effect, along x and along y."""
        defaults = {
            "2d_double_emulsion": ((0.2, 0.5, 0.8), (0.3, 0.7)),
            "2d_tee": ((0.5,), (0.33,)),
        }
        x, y = defaults.get(self.kind, ((), ()))
        return self.cuts_x or x, self.cuts_y or y


@dataclass(frozen=True, kw_only=True)
class Ternary(TwoFields):
    """Three fractions C, with the free energy density Σ ½κ [C² (1 − C)² + α² |∇C|²].

    They are ½(1 + φ − ψ), ½(1 − φ − ψ) and ψ. Between the fluids i and j the tension is
    α (κ_i + κ_j)/6.
    """

    kappa: Vector
    alpha: float
    h1: float = 0.0  # the free energy of a solid's surface is −Σ hC
    h2: float = 0.0
    force_method: ForceMethod = "phi_gradmu"
    initial: InitialTernary = field(default_factory=InitialTernary)

    @property
    def h(self) -> Vector:
        """The wetting of each fluid. That of the third keeps the sum of the fractions."""
        k1, k2, k3 = self.kappa
        return self.h1, self.h2, -k3 * (self.h1 / k1 + self.h2 / k2)

    def free_energy(self) -> str:
        return "ternary"

    def quantities(self) -> Sequence[Quantity]:
        return [
            Quantity("phi", 2, self.reach, tags=("phi", "phi")),
            Quantity("fractions", 3, restart=False),
        ]

    def starting_files(self) -> Mapping[str, str]:
        return {"phi": "ternary_initialisation"} if self.initial.kind == "from_file" else {}

    def starting_step(self) -> int:
        return self.initial.step

    def check(self, config: "Config") -> None:
        self.check_fields(config, "ternary")
        for n, kappa in enumerate(self.kappa, 1):
            require(kappa > 0, f"ternary_kappa{n}", "must be above 0")
        require(self.alpha > 0, "ternary_alpha", "must be above 0")
        wetted = (self.h1 or self.h2) and (
            any(config.walls.axes) or config.porous or config.colloids
        )
        reason = "must be 2d_ternary_solid or 3d_ternary_solid for ternary_h1 and ternary_h2"
        reason += as_in_ludwig("they act only on the report")
        wets = self.sees_solids or config.match_ludwig
        require(wets or not wetted, "fd_gradient_calculation", reason)
        start, key = self.initial, "ternary_initialisation"
        counts = [len(cuts) for cuts in InitialTernary(kind=start.kind).cuts]
        reason = f"{start.kind} takes {counts[0]} cuts along x and {counts[1]} along y"
        require([len(cuts) for cuts in start.cuts] == counts, key, reason)
        circles = CIRCLES.get(start.kind, ())
        shapes = [len(circle) for circle in start.circles]
        require(shapes == [3] * len(circles), key, f"{start.kind} takes {len(circles)} circles")
        for name, (_, _, radius) in zip(circles, start.circles, strict=False):
            require(radius >= 0, f"ternary_2d_{name}_radius", "cannot be negative")
        require(start.step >= 0, "ternary_initialisation_t0", "cannot be negative")

    def pushes_solids(self, config: "Config") -> bool:
        """Whether the mean force that Ludwig takes away includes one inside porous solids."""
        return bool(config.porous) and not config.colloids and self.force_in(config) == "phi_gradmu"

    def departures(self, config: "Config") -> Iterator[str]:
        if self.pushes_solids(config):
            yield "Ludwig's fluid bears a force from the φ and ψ that are stored inside solids"
        if self.has_stress(config):
            yield "Ludwig's pressure of three fluids has a surplus term in ψ²"

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import ThreeFluids  # this starts MPI

        return ThreeFluids(fluid, suspension, self)
