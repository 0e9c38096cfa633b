"""The keys of the binary fluid."""

import itertools
from dataclasses import replace
from typing import get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import is_off, names
from ..conserved.composition import InitialPhi
from ..conserved.config import ForceMethod
from ..conserved.keys import COMPOSITION_KEYS, read_composition, read_gradient, read_scheme
from ..noise.keys import read_ghost_modes
from ..reader import Reader
from .config import Binary, Gradient, Method, wetting_h_for_angle

METHODS: tuple[Method, ...] = get_args(Method)
GRADIENTS: tuple[Gradient, ...] = get_args(Gradient)
KEYS = (
    COMPOSITION_KEYS
    | names("A B K calibration_sigma")
    | names("a b kappa c h theta", ("symmetric_",))
)
SHORT_NAMES = {"symmetric_a": "A", "symmetric_b": "B", "symmetric_kappa": "K"}
WETTING_KEYS = ("symmetric_c", "symmetric_h", "symmetric_theta")


def read(text: Input, config: Config) -> Config:
    binary = read_binary(text, config, text.choice("free_energy", METHODS, METHODS[0]))
    if text.switch("calibration_sigma"):
        text.warn("phi_initialisation", "has no effect: calibration_sigma starts from a drop")
        radius = min((n for n in config.size if n > 1), default=1) / 4
        binary = replace(
            binary, calibration=True, initial=InitialPhi(kind="drop", drop_radius=radius)
        )
    _warn_of_departures(text, config, binary)
    return replace(config, binary=binary)


READER = Reader(
    read,
    METHODS,
    KEYS,
    exclusive=dict.fromkeys(
        ("viscosity_model", "phi_bc_open", "calibration_sigma"),
        "needs a binary fluid (see free_energy)",
    ),
)


def read_binary(
    text: Input,
    config: Config,
    method: Method = "symmetric",
    force_method: ForceMethod | None = None,
) -> Binary:
    """The keys of φ, for any free energy that has it, and which may fix the `force_method`."""
    binary = _read_binary(text, config, method, force_method)
    why = None
    if binary.gradient != "3d_27pt_solid":
        why = "wetting needs the gradient 3d_27pt_solid"
    elif config.porous and not config.porous.with_wetting:
        why = "beside a porous solid, symmetric_c and symmetric_h wet the colloids too"
    if config.porous and config.porous.with_h and binary.gradient != "3d_27pt_solid":
        text.warn("porous_media_data", f"its H has no effect, as in Ludwig: {why}")
    why = why if config.match_ludwig else None
    for name, letter in itertools.product(("one", "two", "three", "random"), "ch"):
        if why and config.colloids and not is_off(text.peek(f"colloid_{name}_{letter}") or "0"):
            text.warn(f"colloid_{name}_{letter}", f"has no effect, as in Ludwig: {why}")
    return binary


def _read_binary(
    text: Input, config: Config, method: Method, force_method: ForceMethod | None
) -> Binary:
    short = any(key in text for key in SHORT_NAMES.values())
    keys = list(SHORT_NAMES.values() if short else SHORT_NAMES)
    if short:
        text.aliases |= SHORT_NAMES
    text.need(*keys, "mobility", because="for a binary fluid")
    a, b, kappa = map(text.real, keys)
    gradient = read_gradient(text, GRADIENTS, "for a binary fluid")
    binary = Binary(
        a=a, b=b, kappa=kappa, method=method, gradient=gradient, **read_composition(text)
    )
    if method == "symmetric_lb":
        binary = replace(binary, ghost_modes=read_ghost_modes(text))
        for key in ("viscosity_model", "grad_mu") if config.match_ludwig else ():
            if not is_off(text.peek(key) or "0"):
                text.warn(key, "has no effect, as in Ludwig: symmetric_lb does not use it")
    else:
        default = force_method or binary.force_method
        binary = replace(binary, **read_scheme(text, config, default, fixed=bool(force_method)))
    if short:
        for key in (*SHORT_NAMES, *WETTING_KEYS * config.match_ludwig):
            text.warn(key, "has no effect, as in Ludwig: A, B and K turn the symmetric_ keys off")
    return binary if short and config.match_ludwig else read_wetting(text, binary, config)


def read_wetting(text: Input, binary: Binary, config: Config) -> Binary:
    c, h = text.real("symmetric_c"), text.real("symmetric_h")
    if "symmetric_theta" in text:
        theta = text.real("symmetric_theta")
        if "symmetric_c" in text or "symmetric_h" in text:
            raise text.error("symmetric_theta", "give an angle, or C and H, but not both")
        if not 0 <= theta <= 180 or binary.kappa * binary.b <= 0:
            raise text.error("symmetric_theta", "needs 0 to 180 degrees, and B and K above 0")
        h = wetting_h_for_angle(theta, binary.kappa, binary.b)
    why, porous = None, config.porous
    walled = any(config.walls.axes) and not config.match_ludwig
    if not porous and not walled:
        why = "it wets porous solids, and without --match-ludwig boundary_walls, but not colloids"
    elif porous and (porous.with_wetting or porous.with_h) and not walled:
        why = "the map gives C and H"
    elif binary.gradient != "3d_27pt_solid":
        why = "wetting needs the gradient 3d_27pt_solid"
    if why and (c or h):
        for key in WETTING_KEYS:
            text.warn(key, f"has no effect: {why}")
    return replace(binary, wetting_c=c, wetting_h=h)


def _warn_of_departures(text: Input, config: Config, binary: Binary) -> None:
    """Name the combinations in which Ludwig goes wrong, and which we do not follow."""
    colloids = config.colloids

    def differs(key: str, ludwig: str) -> None:
        text.warn(key, f"the numbers will differ from those of Ludwig, which {ludwig}")

    if binary.method == "symmetric_lb":
        if config.walls.slip:
            differs("free_energy", "loses φ through slip walls")
        if binary.gradient != "3d_27pt_solid" and (colloids or config.porous):
            differs("free_energy", "lets φ stream inside solids; use the gradient 3d_27pt_solid")
    elif colloids and binary.force_method == "phi_gradmu":
        differs("fe_force_method", "takes μ from inside the colloids")
