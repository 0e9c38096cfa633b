"""The keys of a liquid crystal."""

from dataclasses import replace
from typing import Literal, get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import file_keys, is_off, names
from ...vectors import Vector
from ..reader import Reader
from .config import Alignment, Anchoring, Coupling, InitialQ, LiquidCrystal, Stencil, Texture

TEXTURES: tuple[Texture, ...] = get_args(Texture)
STENCILS: tuple[Stencil, ...] = get_args(Stencil)
COUPLINGS: tuple[Coupling, ...] = get_args(Coupling)
ALIGNMENTS: tuple[Alignment | None, ...] = (*get_args(Alignment), None)
METHODS: tuple[Literal["s7", "two"], ...] = ("s7", "two")
CONSTANTS = ("lc_a0", "lc_q0", "lc_kappa0", "lc_kappa1", "lc_xi", "lc_Gamma")
KEYS = file_keys("q") | names("""
    lc_a0 lc_gamma lc_q0 lc_kappa0 lc_kappa1 lc_xi lc_Gamma lc_q_initialisation lc_q_init_amplitude
    lc_init_nematic lc_init_bp3 lc_q_init_euler_angles lc_q_init_rectangle_min lc_q_init_seed
    lc_q_init_rectangle_max lc_init_redshift lc_redshift_update lc_activity lc_active_zeta0
    lc_active_zeta1 lc_active_zeta2 lc_dielectric_anisotropy electric_e0 electric_e0_frequency
    fd_gradient_calculation fd_gradient_calculation_q fd_advection_scheme_order fe_force_method
    lc_anchoring_method lc_wall_anchoring lc_coll_anchoring lc_wall_anchoring_w1
    lc_wall_anchoring_w2 lc_coll_anchoring_w1 lc_coll_anchoring_w2 lc_anchoring_strength
    lc_anchoring_strength_2 lc_anchoring_strength_wall lc_anchoring_strength_colloid
    lc_wall_fixed_orientation lc_noise
""")


def read(text: Input, config: Config) -> Config:
    crystal = read_crystal(text, config, "lc_gamma")
    zetas = [f"lc_active_zeta{n}" for n in range(3)]
    if text.switch("lc_activity"):
        zeta0, zeta1, zeta2 = map(text.real, zetas)
        crystal = replace(crystal, zeta0=zeta0, zeta1=zeta1, zeta2=zeta2)
    else:
        idle(text, zetas, "has no effect without lc_activity yes")
    return replace(config, models=(*config.models, crystal))


READER = Reader(read, ("lc_blue_phase",), KEYS, "there is no liquid crystal")


def idle(text: Input, keys: list[str], reason: str) -> None:
    """Warn of those keys that are not set to zero or off."""
    for key in keys:
        if not is_off(text.peek(key) or "0"):
            text.warn(key, reason)


def stencil_key(text: Input, field: str) -> str:
    """The key that gives one field's stencil."""
    own = f"fd_gradient_calculation_{field}"
    if own in text:
        return own
    text.need("fd_gradient_calculation", because="for this free energy")
    return "fd_gradient_calculation"


def read_crystal(text: Input, config: Config, gamma_key: str) -> LiquidCrystal:
    """All but the activity, for any free energy that has Q."""
    text.need(*CONSTANTS, gamma_key, because="for a liquid crystal")
    a0, q0, kappa, kappa1, xi, rotational_diffusion = map(text.real, CONSTANTS)
    if kappa1 != kappa:
        raise text.error("lc_kappa1", "must equal lc_kappa0, as in Ludwig")
    gradient_key = stencil_key(text, "q")
    text.aliases |= {"lc_gamma": gamma_key, "fd_gradient_calculation": gradient_key}
    walls, colloids = _read_anchoring(text)
    crystal = LiquidCrystal(
        a0=a0,
        gamma=text.real(gamma_key),
        q0=q0,
        kappa=kappa,
        xi=xi,
        rotational_diffusion=rotational_diffusion,
        redshift=text.real("lc_init_redshift", LiquidCrystal.redshift),
        redshift_update=text.switch("lc_redshift_update", ("1",)),
        dielectric_anisotropy=text.real("lc_dielectric_anisotropy"),
        electric_field=text.vector("electric_e0"),
        electric_frequency=text.real("electric_e0_frequency"),
        noise=text.switch("lc_noise", ("1",)),
        gradient=text.choice(gradient_key, STENCILS, STENCILS[0]),
        advection_order=text.whole("fd_advection_scheme_order", 1),
        force_method=text.choice("fe_force_method", COUPLINGS, COUPLINGS[0]),
        wall_anchoring=walls,
        colloid_anchoring=colloids,
        initial=_read_start(text),
    )
    if not crystal.anchored and (any(config.walls.axes) or config.porous or config.colloids):
        reason = "ignores solids, so nothing is anchored; use 3d_7pt_solid or s7_anchoring"
        text.warn(gradient_key, reason)
    if crystal.relaxed and text.whole("N_LE_plane"):
        text.warn("fe_force_method", "has no effect: planes need the divergence of the stress")
    if not crystal.dielectric_anisotropy:
        idle(text, ["electric_e0"], "has no effect while lc_dielectric_anisotropy is 0")
    return crystal


def _direction(text: Input, key: str, default: Vector) -> Vector:
    return text.vector(key) if key in text else default


def _read_anchoring(text: Input) -> tuple[Anchoring | None, Anchoring | None]:
    """That of the walls, and that of the colloids."""
    if "lc_anchoring" in text:
        reason = "is retired, in Ludwig too; use lc_wall_anchoring and lc_coll_anchoring"
        raise text.error("lc_anchoring", reason)
    shared = text.choice("lc_anchoring_method", METHODS, METHODS[0]) == "two"
    colloids = text.choice("lc_coll_anchoring", ALIGNMENTS, None)
    walls = text.choice("lc_wall_anchoring", ALIGNMENTS, colloids if shared else None)

    def surface(stem: str, solid: str, kind: Alignment | None) -> Anchoring | None:
        keys = [f"{stem}_w1", f"{stem}_w2"]
        if shared:
            own = f"lc_anchoring_strength_{solid}"
            idle(text, keys, "has no effect with lc_anchoring_method two")
            given = (
                [own] * 2 if own in text else ["lc_anchoring_strength", "lc_anchoring_strength_2"]
            )
            text.aliases |= dict(zip(keys, given, strict=True))
            keys = given
        if kind is None:
            if not shared:
                idle(text, keys, f"has no effect without {stem}")
            return None
        keys = keys if kind == "planar" else keys[:1]
        orientation = ["lc_wall_fixed_orientation"] * (kind == "fixed" and solid == "wall")
        if not shared:
            text.need(*keys, *orientation, because=f"for {kind} anchoring")
        anchoring = Anchoring(kind=kind, w1=text.real(keys[0]))
        if kind == "planar":
            return replace(anchoring, w2=text.real(keys[1]))
        if orientation:
            return replace(anchoring, director=_direction(text, orientation[0], Anchoring.director))
        return anchoring

    if not shared:
        strengths = [f"lc_anchoring_strength{end}" for end in ("", "_2", "_wall", "_colloid")]
        idle(text, strengths, "has no effect without lc_anchoring_method two")
    return surface("lc_wall_anchoring", "wall", walls), surface(
        "lc_coll_anchoring", "colloid", colloids
    )


def _read_start(text: Input) -> InitialQ:
    text.need("lc_q_initialisation", because="for a liquid crystal")
    kind = text.choice("lc_q_initialisation", TEXTURES, TEXTURES[0])
    if kind == "from_file":
        return InitialQ(kind=kind)
    text.need("lc_q_init_amplitude", because="for a liquid crystal")
    corners = [f"lc_q_init_rectangle_{end}" for end in ("min", "max")]
    low, high = (text.triple(key) if key in text else None for key in corners)
    start = InitialQ(
        kind=kind, amplitude=text.real("lc_q_init_amplitude"), block_min=low, block_max=high
    )
    if kind in ("nematic", "active_nematic"):
        start = replace(start, director=_direction(text, "lc_init_nematic", start.director))
    if kind in ("o8m", "o2"):
        start = replace(start, euler_angles=text.vector("lc_q_init_euler_angles"))
    if kind == "bp3":
        seed = text.whole("random_seed", start.bp3_seed)
        start = replace(start, bp3=text.triple("lc_init_bp3", start.bp3), bp3_seed=seed)
    if kind.startswith(("random", "cf1_fluc")) or low:
        if "lc_q_init_seed" not in text:
            text.warn("random_seed", "does not change Q's start, as in Ludwig; lc_q_init_seed does")
        start = replace(start, seed=text.whole("lc_q_init_seed", start.seed))
    return start
