"""The keys of a binary fluid with a surfactant."""

from dataclasses import replace
from typing import Any, get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import file_keys, names
from ..conserved import keys as conserved
from ..conserved.two_fields import Gradient
from ..reader import Reader
from .config import STEM, Surfactant

CONSTANTS = {
    "a": "surf_A",
    "b": "surf_B",
    "kappa": "surf_kappa",
    "theta": "surf_kT",
    "epsilon": "surf_epsilon",
    "beta": "surf_beta",
    "w": "surf_W",
    "mobility_phi": "surf_mobility_phi",
    "mobility_psi": "surf_mobility_psi",
    "psi0": "psi_initialisation_psi0",
}
KEYS = {*CONSTANTS.values(), *file_keys(STEM), *names("psi_initialisation")}


def read(text: Input, config: Config) -> Config:
    text.need(*CONSTANTS.values(), because="for a surfactant")
    text.choice("psi_initialisation", ("uniform",), None)
    for key in file_keys("phi"):
        text.warn(key, f"has no effect, as in Ludwig; here use {key.replace('phi', STEM)}")
    constants: dict[str, Any] = {name: text.real(key) for name, key in CONSTANTS.items()}
    surfactant = Surfactant(
        gradient=conserved.read_gradient(text, get_args(Gradient), "for a surfactant"),
        initial=conserved.read_initial_phi(text),
        **constants | conserved.read_scheme(text, config),
    )
    return replace(config, models=(*config.models, surfactant))


READER = Reader(read, ("surfactant",), KEYS, idle="there is no surfactant")
