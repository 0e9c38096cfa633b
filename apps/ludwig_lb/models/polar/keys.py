"""The keys of a polar active fluid."""

from dataclasses import replace
from typing import get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import file_keys, names
from ..liquid_crystal.keys import idle, stencil_key
from ..reader import Reader
from .config import PolarFluid, PolarStart, PolarStencil

STARTS: tuple[PolarStart, ...] = get_args(PolarStart)
STENCILS: tuple[PolarStencil, ...] = get_args(PolarStencil)
CONSTANTS = [f"polar_active_{name}" for name in ("a", "b", "k", "zeta", "lambda")]
KEYS = (file_keys("p") | set(CONSTANTS)) | names("""
    polar_active_initialisation polar_active_dk polar_active_klc leslie_ericksen_gamma
    leslie_ericksen_swim fd_gradient_calculation_p
""")


def read(text: Input, config: Config) -> Config:
    text.need(*CONSTANTS, "polar_active_initialisation", because="for a polar fluid")
    a, b, k, zeta, alignment = map(text.real, CONSTANTS)
    idle(text, ["polar_active_dk", "polar_active_klc"], "has no effect, as in Ludwig")
    if (text.peek("fe_force_method") or "").lower() != "stress_divergence":
        text.warn("fe_force_method", "has no effect, as in Ludwig: the force is −∇·P")
    polar = PolarFluid(
        a=a,
        b=b,
        k=k,
        zeta=zeta,
        alignment=alignment,
        rotational_diffusion=text.real("leslie_ericksen_gamma"),
        swim=text.real("leslie_ericksen_swim"),
        gradient=text.choice(stencil_key(text, "p"), STENCILS, STENCILS[0]),
        advection_order=text.whole("fd_advection_scheme_order", 1),
        initial=text.choice("polar_active_initialisation", STARTS, STARTS[0]),
    )
    return replace(config, models=(*config.models, polar))


READER = Reader(read, ("polar_active",), KEYS)
