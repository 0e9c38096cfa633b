"""The keys of thermal noise."""

from dataclasses import replace

from ...config import Config
from ...inputs.syntax import Input, parse_switch
from ...inputs.vocabulary import names
from ..reader import Reader
from .config import Noise

KEYS = names("""
    lb_fluctuations isothermal_fluctuations temperature lb_ghost_modes ghost_modes noise_seed
    noise_reseed
""")


def read_ghost_modes(text: Input) -> bool:
    """The old key counts only without the new one, and only the word `off` turns it off."""
    if "lb_ghost_modes" in text:
        return text.switch("lb_ghost_modes")
    if not text.get("ghost_modes", parse_switch, True) and text.peek("ghost_modes") != "off":
        text.warn("ghost_modes", "taken as off, although Ludwig obeys only the word off")
    return text.get("ghost_modes", parse_switch, True)


def read(text: Input, config: Config) -> Config:
    fluid = text.switch("lb_fluctuations")
    if text.get("isothermal_fluctuations", parse_switch, False):
        if "lb_fluctuations" in text and not fluid:
            raise text.error("isothermal_fluctuations", "is on, but lb_fluctuations is off")
        text.warn("isothermal_fluctuations", "taken as lb_fluctuations, which Ludwig now requires")
        fluid = True
    if not (fluid or config.needs.noise):
        return config
    if not text.real("temperature"):
        key = "temperature" if "temperature" in text else "lb_fluctuations"
        text.warn(
            key if key in text else "free_energy", "the temperature is 0, so there is no noise"
        )
    noise = Noise(
        temperature=text.real("temperature"),
        fluid=fluid,
        ghost_modes=read_ghost_modes(text) if fluid else True,
        seed=text.whole("noise_seed", Noise.seed),
        reseed=text.switch("noise_reseed"),
    )
    return replace(config, models=(*config.models, noise))


READER = Reader(read, keys=KEYS, idle="it matters only with thermal noise")
