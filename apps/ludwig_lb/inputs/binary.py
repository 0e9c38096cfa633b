"""The keys of the binary fluid."""

from dataclasses import replace
from typing import Literal, get_args

from ..config import (
    Arrhenius,
    Binary,
    ForceMethod,
    Gradient,
    InitialPhi,
    Pattern,
    Porous,
    wetting_h_for_angle,
)
from .syntax import Input

METHODS: tuple[Literal["none", "symmetric", "symmetric_lb"], ...]
METHODS = ("none", "symmetric", "symmetric_lb")
GRADIENTS: tuple[Gradient, ...] = get_args(Gradient)
FORCE_METHODS: tuple[ForceMethod, ...] = get_args(ForceMethod)
PATTERNS: tuple[Pattern | Literal["uniform", "from_file"], ...]
PATTERNS = (*get_args(Pattern), "uniform", "from_file")
WETTING_KEYS = ("symmetric_c", "symmetric_h", "symmetric_theta")

OTHER_FREE_ENERGIES = {
    "symmetric_noise": "thermal noise",
    "brazovskii": "Brazovskii smectics",
    "surfactant": "surfactants",
    "ternary": "ternary fluids",
    "lc_blue_phase": "liquid crystals",
    "lc_droplet": "liquid crystal droplets",
    "polar_active": "polar active gels",
    "fe_electro": "electrokinetics",
    "fe_electro_symmetric": "electrokinetics",
}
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
    ["no_force", "phi_gradmu_correction", "relaxation_symmetric", "relaxation_antisymmetric"],
    "this method",
)
OTHER_PATTERNS = dict.fromkeys(
    ["bath", "emulsion", *(f"{name}_{axis}" for name in ("block", "layer") for axis in "xyz")],
    "this pattern (from_file reads any)",
)


def read_method(text: Input) -> Literal["none", "symmetric", "symmetric_lb"]:
    return text.choice("free_energy", METHODS, METHODS[0], OTHER_FREE_ENERGIES)


def read_binary(text: Input, porous: Porous | None) -> Binary | None:
    method = read_method(text)
    viscosity_model = text.choice("viscosity_model", (None, "arrhenius"), None)
    if method == "none":
        if viscosity_model:
            raise text.error("viscosity_model", "needs a binary fluid (see free_energy)")
        return None
    short = any(key in text for key in "ABK")
    keys = ("A", "B", "K") if short else ("symmetric_a", "symmetric_b", "symmetric_kappa")
    text.need(*keys, "mobility", because="for a binary fluid")
    a, b, kappa = map(text.real, keys)
    if "fd_gradient_calculation_phi" not in text:
        text.need("fd_gradient_calculation", because="for a binary fluid")
    gradient = GRADIENTS[0]
    for key in ("fd_gradient_calculation", "fd_gradient_calculation_phi"):
        gradient = text.choice(key, GRADIENTS, gradient, OTHER_GRADIENTS)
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
        text.warn("viscosity_model", "has no effect, as in Ludwig: symmetric_lb does not use it")
    else:
        binary = replace(
            binary,
            advection_order=text.whole("fd_advection_scheme_order", 1),
            force_method=text.choice(
                "fe_force_method", FORCE_METHODS, FORCE_METHODS[0], OTHER_FORCE_METHODS
            ),
            grad_mu=text.vector("grad_mu"),
        )
    if short:
        for key in ("symmetric_a", "symmetric_b", "symmetric_kappa", *WETTING_KEYS):
            text.warn(key, "has no effect, as in Ludwig: A, B and K turn the symmetric_ keys off")
        return binary
    return read_wetting(text, binary, porous)


def read_wetting(text: Input, binary: Binary, porous: Porous | None) -> Binary:
    c, h = text.real("symmetric_c"), text.real("symmetric_h")
    if "symmetric_theta" in text:
        theta = text.real("symmetric_theta")
        if "symmetric_c" in text or "symmetric_h" in text:
            raise text.error("symmetric_theta", "give an angle, or C and H, but not both")
        if not 0 <= theta <= 180 or binary.kappa * binary.b <= 0:
            raise text.error("symmetric_theta", "needs 0 to 180 degrees, and B and K above 0")
        h = wetting_h_for_angle(theta, binary.kappa, binary.b)
    why = None
    if porous is None:
        why = "only porous solids are wetted by it, not boundary_walls or colloids"
    elif porous.with_wetting:
        why = "the map gives C and H"
    elif binary.gradient != "3d_27pt_solid":
        why = "wetting needs the gradient 3d_27pt_solid"
    if why and (c or h):
        for key in WETTING_KEYS:
            text.warn(key, f"has no effect, as in Ludwig: {why}")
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
