"""A D3Q19 lattice Boltzmann code on pgashalo that runs Ludwig's inputs: see docs/ludwig-lb.md.

Importing the package does not start MPI; the first use of `Simulation` does.
"""

from typing import TYPE_CHECKING, Any

from .colloids.config import (
    Bonds,
    Colloids,
    LennardJones,
    Lubrication,
    RandomSpheres,
    Repulsion,
    SoftSphere,
    Sphere,
    Yukawa,
)
from .config import (
    Config,
    FileOptions,
    InitialFlow,
    OpenEnds,
    Output,
    Porous,
    Walls,
)
from .driver import Performance, run
from .errors import ColloidError, FileError, InputError, InputWarning
from .files.colloids import write_spheres
from .files.maps import write_map
from .files.paraview import write_paraview
from .files.sets import write_restart
from .models.binary.config import Binary
from .models.brazovskii.config import Brazovskii
from .models.conserved.composition import Arrhenius, InitialPhi
from .models.dipoles.config import Dipoles
from .models.electro.config import Electrolyte, InitialIons, Species
from .models.lc_droplet.config import LiquidCrystalEmulsion
from .models.liquid_crystal.config import Anchoring, InitialQ, LiquidCrystal
from .models.liquid_crystal.director import order_and_director
from .models.noise.config import Noise
from .models.polar.config import PolarFluid
from .models.shear.config import LeesEdwards
from .models.surfactant.config import Surfactant
from .models.ternary.config import InitialTernary, Ternary
from .reading import read_input
from .rock.measure import Permeability, permeability
from .starting import prepare

if TYPE_CHECKING:
    from .simulation import Simulation

__all__ = [
    "Anchoring",
    "Arrhenius",
    "Binary",
    "Bonds",
    "Brazovskii",
    "ColloidError",
    "Colloids",
    "Config",
    "Dipoles",
    "Electrolyte",
    "FileError",
    "FileOptions",
    "InitialFlow",
    "InitialIons",
    "InitialPhi",
    "InitialQ",
    "InitialTernary",
    "InputError",
    "InputWarning",
    "LeesEdwards",
    "LennardJones",
    "LiquidCrystal",
    "LiquidCrystalEmulsion",
    "Lubrication",
    "Noise",
    "OpenEnds",
    "Output",
    "Performance",
    "Permeability",
    "PolarFluid",
    "Porous",
    "RandomSpheres",
    "Repulsion",
    "Simulation",
    "SoftSphere",
    "Species",
    "Sphere",
    "Surfactant",
    "Ternary",
    "Walls",
    "Yukawa",
    "order_and_director",
    "permeability",
    "prepare",
    "read_input",
    "run",
    "write_map",
    "write_paraview",
    "write_restart",
    "write_spheres",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name != "Simulation":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .simulation import Simulation

        return Simulation
