"""The keys of a mixture of three fluids."""

from dataclasses import replace
from typing import get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import names
from ..conserved.keys import read_gradient, read_scheme
from ..conserved.two_fields import Gradient
from ..reader import Reader
from .config import CIRCLES, InitialTernary, Regions, Ternary

CONSTANTS = [
    f"ternary_{name}"
    for name in ("kappa1", "kappa2", "kappa3", "alpha", "mobility_phi", "mobility_psi")
]
MISSPELT = "tarnary_2d_tee_yf1"  # what Ludwig reads
CUTS = {
    "2d_double_emulsion": [
        [f"2d_double_emulsion_{axis}f{n}" for n in numbers]
        for axis, numbers in (("x", "123"), ("y", "12"))
    ],
    "2d_tee": [["ternary_2d_tee_xf1"], [MISSPELT]],
}
KEYS = {
    *CONSTANTS,
    *names("h1 h2 initialisation initialisation_t0 2d_tee_yf1", ("ternary_",)),
    *names("centre radius", ("ternary_2d_lens_", "ternary_2d_drop1_", "ternary_2d_drop2_")),
    *(key for axes in CUTS.values() for keys in axes for key in keys),
}


def read(text: Input, config: Config) -> Config:
    text.need(*CONSTANTS, "ternary_initialisation", because="for a ternary fluid")
    if "ternary_h1" in text or "ternary_h2" in text:
        text.need("ternary_h1", "ternary_h2", because="if the other is given")
    k1, k2, k3, alpha, mobility_phi, mobility_psi = map(text.real, CONSTANTS)
    ternary = Ternary(
        kappa=(k1, k2, k3),
        alpha=alpha,
        mobility_phi=mobility_phi,
        mobility_psi=mobility_psi,
        h1=text.real("ternary_h1"),
        h2=text.real("ternary_h2"),
        gradient=read_gradient(text, get_args(Gradient), "for a ternary fluid"),
        initial=_read_start(text, config),
        **read_scheme(text, config, "phi_gradmu"),
    )
    return replace(config, models=(*config.models, ternary))


def _read_start(text: Input, config: Config) -> InitialTernary:
    start = InitialTernary(
        kind=text.choice("ternary_initialisation", get_args(Regions), "ternary_X")
    )
    if start.kind == "from_file":
        return replace(start, step=text.whole("ternary_initialisation_t0"))
    if start.kind in CUTS:
        pairs = zip(CUTS[start.kind], start.cuts, strict=True)
        x, y = (tuple(map(text.real, keys, defaults)) for keys, defaults in pairs)
        if start.kind == "2d_tee" and MISSPELT not in text:
            key = "ternary_2d_tee_yf1"
            y = y if config.match_ludwig else (text.real(key, y[0]),)
            text.warn(key, f"Ludwig, and --match-ludwig, read this only if it is spelt {MISSPELT}")
        return replace(start, cuts_x=x, cuts_y=y)
    circles = []
    for name in CIRCLES.get(start.kind, ()):
        centre, radius = f"ternary_2d_{name}_centre", f"ternary_2d_{name}_radius"
        text.need(centre, radius, because=f"for {start.kind}")
        x0, y0 = text.reals(centre, 2)
        circles.append((x0, y0, text.real(radius)))
    return replace(start, circles=tuple(circles))


READER = Reader(read, ("ternary",), KEYS, idle="there is no third fluid")
