"""Every model that an input can ask for. They read their keys in this order."""

from .binary import keys as binary
from .brazovskii import keys as brazovskii
from .dipoles import keys as dipoles
from .electro import keys as electro
from .lc_droplet import keys as lc_droplet
from .liquid_crystal import keys as liquid_crystal
from .noise import keys as noise
from .polar import keys as polar
from .shear import keys as shear
from .surfactant import keys as surfactant
from .ternary import keys as ternary

TABLE = (
    binary.READER,  # symmetric, symmetric_noise, symmetric_lb
    brazovskii.READER,
    surfactant.READER,
    ternary.READER,
    electro.READER,  # fe_electro, fe_electro_symmetric
    dipoles.READER,
    liquid_crystal.READER,  # lc_blue_phase
    lc_droplet.READER,
    polar.READER,  # polar_active
    noise.READER,  # after all that may need it
    shear.READER,
)
