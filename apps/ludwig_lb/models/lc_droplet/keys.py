"""The keys of an emulsion of a liquid crystal."""

from dataclasses import replace

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import names
from ...vectors import ZERO
from ..binary.keys import read_binary
from ..liquid_crystal.keys import idle, read_crystal
from ..reader import Reader
from .config import LiquidCrystalEmulsion

KEYS = names("gamma delta W active_zeta0 active_zeta1", ("lc_droplet_",))


def read(text: Input, config: Config) -> Config:
    text.need("lc_droplet_delta", "lc_droplet_W", because="for lc_droplet")
    crystal = replace(
        read_crystal(text, config, "lc_droplet_gamma"),
        zeta0=text.real("lc_droplet_active_zeta0"),
        zeta1=text.real("lc_droplet_active_zeta1"),
    )
    text.real("lc_gamma")  # Ludwig only prints it
    active = ["lc_activity", *(f"lc_active_zeta{n}" for n in range(3))]
    idle(text, active, "has no effect on an emulsion, as in Ludwig: use lc_droplet_active_zeta1")
    idle(text, ["grad_mu"], "has no effect on an emulsion, as in Ludwig")
    if config.porous:
        reason = "the numbers will differ from those of Ludwig: here the solids bear the body force"
        text.warn("free_energy", reason)
    emulsion = LiquidCrystalEmulsion(
        crystal=crystal,
        binary=replace(read_binary(text, config, force_method="phi_gradmu"), grad_mu=ZERO),
        delta=text.real("lc_droplet_delta"),
        anchoring=text.real("lc_droplet_W"),
    )
    return replace(config, models=(*config.models, emulsion))


READER = Reader(read, ("lc_droplet",), KEYS)
