"""The keys of the binary fluid."""

import itertools
from dataclasses import replace
from typing import Literal, get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import file_keys, is_off, names
from ..reader import Reader
from .config import (
    Arrhenius,
    Binary,
    ForceMethod,
    Gradient,
    InitialPhi,
    Method,
    Pattern,
    wetting_h_for_angle,
)

METHODS: tuple[Method, ...] = get_args(Method)
GRADIENTS: tuple[Gradient, ...] = get_args(Gradient)
FORCE_METHODS: tuple[ForceMethod, ...] = get_args(ForceMethod)
PATTERNS: tuple[Pattern | Literal["uniform", "from_file"], ...]
PATTERNS = (*get_args(Pattern), "uniform", "from_file")
KEYS = file_keys("phi") | names("""
    A B K symmetric_a symmetric_b symmetric_kappa symmetric_c symmetric_h symmetric_theta mobility
    phi_initialisation phi0 noise phi_init_drop_radius phi_init_drop_amplitude
    phi_init_drop_centred phi_init_patch_size phi_init_patch_vol fd_gradient_calculation
    fd_gradient_calculation_phi fd_advection_scheme_order fe_force_method grad_mu viscosity_model
    viscosity_arrhenius_eta_plus viscosity_arrhenius_eta_minus viscosity_arrhenius_phistar
""")
SHORT_NAMES = {"symmetric_a": "A", "symmetric_b": "B", "symmetric_kappa": "K"}
WETTING_KEYS = ("symmetric_c", "symmetric_h", "symmetric_theta")

OTHER_GRADIENTS = dict.fromkeys(
    [
        "2d_5pt_fluid",
        "2d_tomita_fluid",
        "2d_ternary_solid",
        "3d_7pt_solid",
        "3d_ternary_solid",
        "s7_anchoring",
    ],
    "this stencil",
)
OTHER_FORCE_METHODS = dict.fromkeys(
    ["phi_gradmu_correction", "relaxation_symmetric", "relaxation_antisymmetric"],
    "this method",
)
OTHER_PATTERNS = dict.fromkeys(
    ["bath", "emulsion", *(f"{name}_{axis}" for name in ("block", "layer") for axis in "xyz")],
    "this pattern (from_file reads any)",
)


def read(text: Input, config: Config) -> Config:
    binary = read_binary(text, config, text.choice("free_energy", METHODS, METHODS[0]))
    _warn_of_departures(text, config, binary)
    return replace(config, binary=binary)


READER = Reader(
    read, METHODS, KEYS, exclusive={"viscosity_model": "needs a binary fluid (see free_energy)"}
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
    why = why if config.match_ludwig else None
    for name, letter in itertools.product(("one", "two", "three", "random"), "ch"):
        if why and config.colloids and not is_off(text.peek(f"colloid_{name}_{letter}") or "0"):
            text.warn(f"colloid_{name}_{letter}", f"has no effect, as in Ludwig: {why}")
    return binary


def _read_binary(
    text: Input, config: Config, method: Method, force_method: ForceMethod | None
) -> Binary:
    viscosity_model = text.choice("viscosity_model", (None, "arrhenius"), None)
    short = any(key in text for key in SHORT_NAMES.values())
    keys = list(SHORT_NAMES.values() if short else SHORT_NAMES)
    if short:
        text.aliases |= SHORT_NAMES
    text.need(*keys, "mobility", because="for a binary fluid")
    a, b, kappa = map(text.real, keys)
    if "fd_gradient_calculation_phi" not in text:
        text.need("fd_gradient_calculation", because="for a binary fluid")
    key = "fd_gradient_calculation" + "_phi" * ("fd_gradient_calculation_phi" in text)
    gradient = text.choice(key, GRADIENTS, GRADIENTS[0], OTHER_GRADIENTS)
    binary = Binary(
        a=a,
        b=b,
        kappa=kappa,
        mobility=text.real("mobility"),
        method=method,
        gradient=gradient,
        initial=read_initial_phi(text),
        arrhenius=read_arrhenius(text) if viscosity_model else None,
    )
    if method == "symmetric_lb":
        binary = replace(binary, grad_mu=text.vector("grad_mu"))
        for key in ("viscosity_model", "grad_mu") if config.match_ludwig else ():
            if not is_off(text.peek(key) or "0"):
                text.warn(key, "has no effect, as in Ludwig: symmetric_lb does not use it")
    else:
        binary = replace(
            binary,
            advection_order=text.whole("fd_advection_scheme_order", 1),
            force_method=force_method
            or text.choice("fe_force_method", FORCE_METHODS, FORCE_METHODS[0], OTHER_FORCE_METHODS),
            grad_mu=text.vector("grad_mu"),
        )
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
    elif porous and porous.with_wetting and not walled:
        why = "the map gives C and H"
    elif binary.gradient != "3d_27pt_solid":
        why = "wetting needs the gradient 3d_27pt_solid"
    if why and (c or h):
        for key in WETTING_KEYS:
            text.warn(key, f"has no effect: {why}")
    return replace(binary, wetting_c=c, wetting_h=h)


def read_initial_phi(text: Input) -> InitialPhi:
    kind = text.choice("phi_initialisation", PATTERNS, PATTERNS[0], OTHER_PATTERNS)
    start = InitialPhi(phi0=text.real("phi0"), seed=text.whole("random_seed", InitialPhi.seed))
    if start.seed < 2 and kind in ("spinodal", "patches"):
        text.warn("random_seed", f"is below 2, so φ is seeded with {InitialPhi.seed}, as in Ludwig")
        start = replace(start, seed=InitialPhi.seed)
    if kind == "spinodal":
        return replace(start, noise=text.real("noise", start.noise))
    if kind == "uniform":
        text.need("phi0", because="for a uniform start")
        return replace(start, noise=0.0)
    if kind == "from_file":
        return replace(start, from_file=True)
    if kind == "drop":
        start = replace(
            start,
            drop_radius=text.real("phi_init_drop_radius", start.drop_radius),
            drop_amplitude=text.real("phi_init_drop_amplitude", start.drop_amplitude),
            drop_centred=text.switch("phi_init_drop_centred"),
        )
    if kind == "patches":
        start = replace(
            start,
            patch_size=text.whole("phi_init_patch_size", start.patch_size),
            patch_volume=text.real("phi_init_patch_vol", start.patch_volume),
        )
    return replace(start, kind=kind)


def read_arrhenius(text: Input) -> Arrhenius:
    keys = [f"viscosity_arrhenius_{name}" for name in ("eta_plus", "eta_minus", "phistar")]
    text.need(*keys, because="for this viscosity model")
    plus, minus, phistar = map(text.real, keys)
    return Arrhenius(eta_plus=plus, eta_minus=minus, phistar=phistar)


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
