"""The keys of electrokinetics."""

from dataclasses import replace
from typing import get_args

from ludwig_lb.config import Config, Porous
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.inputs.vocabulary import file_keys, names
from ludwig_lb.models.binary import keys as binary
from ludwig_lb.models.electro.config import (
    STEM,
    ElectricForce,
    Electrolyte,
    InitialIons,
    Species,
    Start,
)
from ludwig_lb.models.reader import Reader

FREE_ENERGIES = ("fe_electro", "fe_electro_symmetric")
STARTS: tuple[Start, ...] = get_args(Start)
FORCE_METHODS: tuple[ElectricForce, ...] = get_args(ElectricForce)
# They ask for less than the potential always gets.
TOLERANCES = [STEM + name for name in ("rel_tol", "abs_tol", "solver_reltol", "solver_abstol")]
OWN = """
    eunit z0 z1 d0 d1 epsilon epsilon1 epsilon2 init init_rho_el init_sigma init_delta_el
    solver_type solver_stencil maxits multisteps diffacc
"""
KEYS = {*TOLERANCES, *file_keys("psi"), *(STEM + name for name in OWN.split())} | names("""
    electric_e0 electric_e0_frequency freq_psi_resid
    electrosymmetric_delta_mu0 electrosymmetric_delta_mu1
""")
STABLE = 2.0  # the fastest rate at which an explicit step can relax a charge


def read(text: Input, config: Config) -> Config:
    mixed = text.choice("free_energy", FREE_ENERGIES, None) == "fe_electro_symmetric"
    text.need("temperature", because="for ions")
    both = text.real(STEM + "epsilon", Electrolyte.permittivity)
    if STEM + "epsilon1" in text:
        text.aliases |= {STEM + "epsilon": STEM + "epsilon1"}
    species = tuple(
        Species(
            valency=text.whole(f"{STEM}z{number}", valency),
            diffusivity=text.real(f"{STEM}d{number}", Species.diffusivity),
            solvation=text.real(f"electrosymmetric_delta_mu{number}") if mixed else 0.0,
        )
        for number, valency in enumerate((1, -1))
    )
    electrolyte = Electrolyte(
        temperature=text.real("temperature"),
        permittivity=text.real(STEM + "epsilon1", both),
        permittivity_plus=text.real(STEM + "epsilon2", both) if mixed else None,
        species=species,
        charge_unit=text.real(STEM + "eunit", Electrolyte.charge_unit),
        applied_field=text.vector("electric_e0"),
        initial=_read_start(text, restart=config.start > 0),
        force_method=text.choice("fe_force_method", FORCE_METHODS, Electrolyte.force_method),
        substeps=text.whole(STEM + "multisteps", Electrolyte.substeps),
        turnover=text.real(STEM + "diffacc"),
        mixture=binary.read_binary(text, config, force_method="no_force") if mixed else None,
        most_iterations=text.whole(STEM + "maxits", Electrolyte.most_iterations),
    )
    _read_solver(text)
    _warn_of_surprises(text, config, electrolyte)
    if electrolyte.initial.kind == "gouy_chapman":
        config = replace(config, porous=config.porous or Porous(structure="wall_x"))
    return replace(config, models=(*config.models, electrolyte))


READER = Reader(read, FREE_ENERGIES, KEYS, idle="there are no ions")


def _read_start(text: Input, restart: bool) -> InitialIons:
    if not restart:
        text.need(STEM + "init", because="for ions")
    if (kind := text.choice(STEM + "init", STARTS, None)) in (None, "from_file"):
        return InitialIons(kind=kind or "uniform")

    def needed(name: str) -> float:
        text.need(STEM + "init_" + name, because=f"for {kind}")
        return text.real(STEM + "init_" + name)

    return InitialIons(
        kind=kind,
        density=needed("rho_el"),
        sigma=needed("sigma") if kind == "gouy_chapman" else 0.0,
        step=needed("delta_el") if kind == "liquid_junction" else 0.0,
    )


def _read_solver(text: Input) -> None:
    """Ludwig's methods all aim at the same answer, which ours gives to round-off."""
    text.choice(STEM + "solver_type", ("sor", "petsc"), None)
    for key in TOLERANCES:
        text.real(key)
    text.whole("freq_psi_resid")
    if text.whole(key := STEM + "solver_stencil", 7) != 7:
        reason = "must be 7: with 19 or 27, Ludwig's ions diffuse several times too fast"
        raise text.error(key, reason)


def _warn_of_surprises(text: Input, config: Config, electrolyte: Electrolyte) -> None:
    for axis, periodic, field in zip(
        "xyz", config.periodic, electrolyte.applied_field, strict=True
    ):
        if field and not periodic:
            text.warn(
                "electric_e0", f"has no effect along {axis}, as in Ludwig: it is not periodic"
            )
    conduction = sum(species.diffusivity * species.valency**2 for species in electrolyte.species)
    conduction *= electrolyte.initial.density * electrolyte.charge_unit**2
    if conduction > STABLE * electrolyte.mean_permittivity * electrolyte.temperature > 0:
        reason = "makes D/λ² exceed 2, with λ the Debye length, so any charge will grow unstably"
        text.warn(STEM + "init_rho_el", reason)
