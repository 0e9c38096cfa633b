"""What a model declares about itself. `models/model.py` has what it does in a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from .colloids.suspension import Suspension
    from .config import Config
    from .fluid.fluid import Fluid
    from .models.model import Model


@dataclass(frozen=True)
class Quantity:
    """Some numbers at each site. Files, frames, `gather` and the log know no more of a model."""

    name: str
    components: int = 1
    halo: int = 0  # the ghost layers that its finite differences reach
    file: str | None = None  # the stem of its files, if that is not its name
    keys: str | None = None  # the stem of its `_io_` keys, if that is not its name
    inherits: bool = True  # whether the `default_io_` keys apply to its files
    tags: tuple[str, ...] = ()  # the log's label for each component
    restart: bool = True  # if not, it is derived: it has no files, and cannot be loaded
    loaded: bool = True  # whether a restart reads the file that it has
    shown: bool = True  # in ParaView's frames
    dtype: str = "float64"  # the files of any other type are binary
    metadata: bool = True  # whether its files have a description beside them
    lines: int = 1  # that a site takes in an ASCII file

    @property
    def stem(self) -> str:
        return self.file or self.name

    @property
    def site_shape(self) -> tuple[int, ...]:
        """The axes that follow x, y and z."""
        return (self.components,) if self.components > 1 else ()


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What a model asks of the fluid."""

    moments: bool = False  # ρ and u have arrays
    velocity: bool = False  # so they have; and u is stored at every step, with a layer of ghosts
    sets: int = 1  # of populations: a second one carries a scalar
    wetting: tuple[float, float] | None = None  # solids have a C and an H, by default these
    doubles: float = 0.0  # of memory, for each site
    pairs: bool = False  # whether two steps may be taken at once, with no hook called
    shear: bool = False  # whether it can cross Lees-Edwards planes: see models/planes.py
    noise: bool = False  # it draws from `fluid.generators`, so the run must have `Noise`

    def __or__(self, other: Needs) -> Needs:
        return Needs(
            moments=self.moments or other.moments,
            velocity=self.velocity or other.velocity,
            sets=max(self.sets, other.sets),
            wetting=self.wetting or other.wetting,
            doubles=self.doubles + other.doubles,
            pairs=self.pairs and other.pairs,
            noise=self.noise or other.noise,
        )


class Physics:
    """The base of a model's settings, which are a frozen dataclass."""

    @classmethod
    def of(cls, config: Config) -> Self | None:
        """The settings of this kind that a run has."""
        return next((physics for physics in config.physics if isinstance(physics, cls)), None)

    def free_energy(self) -> str:
        """The value of the key `free_energy`, or "" for physics that goes with any."""
        return ""

    def quantities(self) -> Sequence[Quantity]:
        """What it evolves, and what it derives from that."""
        return ()

    def needs(self) -> Needs:
        """What it asks of the fluid."""
        return Needs()

    def check(self, config: Config) -> None:
        """Raise `InputError`, with the key at fault, if it cannot run as a part of `config`."""

    def departures(self, config: Config) -> Iterable[str]:
        """Each fault of Ludwig's that this run corrects without `match_ludwig`: "Ludwig ..."."""
        return ()

    def starting_files(self) -> Mapping[str, str]:
        """The quantities that step 0 reads from files, each with the key that asks for it."""
        return {}

    def starting_step(self) -> int:
        """The step in the names of those files."""
        return 0

    def metadata(self) -> Mapping[str, Any]:
        """What it adds to `coords` in the descriptions of all files."""
        return {}

    def build(self, fluid: Fluid, suspension: Suspension | None) -> Model:
        """Collective: its part of a simulation, on this rank's block."""
        raise NotImplementedError
