"""The keys that all conserved fields share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeVar, get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import file_keys, names
from .composition import Arrhenius, InitialPhi, Pattern
from .config import ForceMethod

T = TypeVar("T")

FORCE_METHODS: tuple[ForceMethod, ...] = get_args(ForceMethod)
KEYS = names("""
    fd_gradient_calculation fd_gradient_calculation_phi fd_advection_scheme_order fe_force_method
    cahn_hilliard_options_conserve
""")
PATTERNS: tuple[Pattern | Literal["uniform", "from_file"], ...]
PATTERNS = (*get_args(Pattern), "uniform", "from_file")
PATTERN_KEYS = names("phi_initialisation phi0 noise") | names(
    "drop_radius drop_amplitude drop_centred patch_size patch_vol block_dimension layer_size "
    "emulsion_ndrops emulsion_radius emulsion_d_centre emulsion_amplitude",
    ("phi_init_",),
)
COMPOSITION_KEYS = (
    KEYS
    | PATTERN_KEYS
    | file_keys("phi")
    | names("mobility grad_mu viscosity_model")
    | names("eta_plus eta_minus phistar", ("viscosity_arrhenius_",))
    | names("open inflow_type inflow_fixed_phib outflow_type", ("phi_bc_",))
)


def read_gradient(text: Input, choices: Sequence[T], because: str) -> T:
    """The stencil, of which the key for φ has the last word."""
    key = "fd_gradient_calculation" + "_phi" * ("fd_gradient_calculation_phi" in text)
    text.need(key, because=because)
    return text.choice(key, choices, choices[0])


def read_scheme(
    text: Input,
    config: Config,
    force_method: ForceMethod = "stress_divergence",
    fixed: bool = False,
) -> dict[str, Any]:
    """The arguments of `CahnHilliard`. The `force_method` is the default, unless it is `fixed`."""
    if not fixed:
        force_method = text.choice("fe_force_method", FORCE_METHODS, force_method)
        sheared = text.whole("N_LE_plane") and config.hydrodynamics
        if sheared and force_method not in ("stress_divergence", "no_force"):
            text.warn("fe_force_method", "has no effect: planes need the divergence of the stress")
    return {
        "advection_order": text.whole("fd_advection_scheme_order", 1),
        "force_method": force_method,
        "conservation": text.choice("cahn_hilliard_options_conserve", (0, 1, 2), 0),
    }


def read_composition(text: Input) -> dict[str, Any]:
    """The arguments that `Composition` adds."""
    return {
        "mobility": text.real("mobility"),
        "grad_mu": text.vector("grad_mu"),
        "inflow_phi": _read_inflow(text) if text.switch("phi_bc_open") else None,
        "initial": read_initial_phi(text),
        "arrhenius": _read_viscosity(text),
    }


def _read_inflow(text: Input) -> float:
    keys = "phi_bc_inflow_type", "phi_bc_inflow_fixed_phib", "phi_bc_outflow_type"
    text.need(*keys, because="for phi_bc_open")
    text.choice("phi_bc_inflow_type", ("fixed",), None)
    text.choice("phi_bc_outflow_type", ("free",), None)
    return text.real("phi_bc_inflow_fixed_phib")


def _read_viscosity(text: Input) -> Arrhenius | None:
    if not text.choice("viscosity_model", (None, "arrhenius"), None):
        return None
    keys = [f"viscosity_arrhenius_{name}" for name in ("eta_plus", "eta_minus", "phistar")]
    text.need(*keys, because="for this viscosity model")
    plus, minus, phistar = map(text.real, keys)
    return Arrhenius(eta_plus=plus, eta_minus=minus, phistar=phistar)


def read_initial_phi(text: Input) -> InitialPhi:
    kind = text.choice("phi_initialisation", PATTERNS, PATTERNS[0])
    start = InitialPhi(phi0=text.real("phi0"), seed=text.whole("random_seed", InitialPhi.seed))
    if start.seed < 2 and kind in ("spinodal", "patches"):
        text.warn("random_seed", f"is below 2, so φ is seeded with {InitialPhi.seed}, as in Ludwig")
        start = replace(start, seed=InitialPhi.seed)
    if kind == "uniform":
        text.need("phi0", because="for a uniform start")
        return replace(start, noise=0.0)
    if kind == "from_file":
        return replace(start, from_file=True)
    return replace(start, kind=kind, **_read_shape(text, kind))


def _read_shape(text: Input, kind: Pattern) -> dict[str, Any]:
    default = InitialPhi()
    match kind:
        case "spinodal":
            return {"noise": text.real("noise", default.noise)}
        case "drop":
            return {
                "drop_radius": text.real("phi_init_drop_radius", default.drop_radius),
                "drop_amplitude": text.real("phi_init_drop_amplitude", default.drop_amplitude),
                "drop_centred": text.switch("phi_init_drop_centred"),
            }
        case "emulsion":
            return {
                "drops": text.whole("phi_init_emulsion_ndrops", default.drops),
                "drop_radius": text.real("phi_init_emulsion_radius", default.drop_radius),
                "drop_spacing": text.real("phi_init_emulsion_d_centre", default.drop_spacing),
                "drop_amplitude": -text.real("phi_init_emulsion_amplitude", -1.0),
            }
        case "patches":
            return {
                "patch_size": text.whole("phi_init_patch_size", default.patch_size),
                "patch_volume": text.real("phi_init_patch_vol", default.patch_volume),
            }
        case "block_X" | "block_Y" | "block_Z":
            return {"block_width": text.real("phi_init_block_dimension", default.block_width)}
        case "layer_X" | "layer_Y" | "layer_Z":
            if 0 <= (share := text.real("phi_init_layer_size", default.layer_share)) <= 1:
                return {"layer_share": share}
            text.warn("phi_init_layer_size", "is not from 0 to 1, so it is 0.5, as in Ludwig")
    return {}
