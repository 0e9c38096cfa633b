"""Ludwig's keys beyond those that a run reads: refused, or without effect."""

import re
from collections.abc import Mapping

from .syntax import Input, meaning, nearest

NOT_IN_USE = "what it belongs to is not in use"

# Keys that stop Ludwig too, and their successors.
RETIRED = {"freq_phi": "phi_io_freq", "freq_vel": "vel_io_freq", "freq_psi": "psi_io_freq"}

# Keys that tune Ludwig's speed or its timers. They change no result, so need no warning.
TUNING = re.compile(
    r"reorder|lb_halo_report_imbalance|hydro_halo_scheme|field_halo_(openmp|verbose)"
    r"|(lb|hydro|field)_data_use_first_touch|timer_lap_report(_freq)?|\w+_io_report"
)

# Why a key of Ludwig's has no effect, if the run did not ask for it. The first match counts.
IDLE = {
    r"lb_io_freq": "distributions are written every freq_config steps",
    r"distribution_io_(grid|format\w*)": "its successors are lb_io_grid and lb_io_format",
    r"fd_force_divergence|fe_use_stress_relaxation": "its successor is fe_force_method",
    r"boundary_walls_on": "walls come from boundary_walls",
    r"relaxation": "its successor is lb_relaxation_scheme",
    r"reduced_halo|(phi|vel|psi|qs_dir|porous_media)_format|colloids_io_grid"
    r"|colloid_(cell_min|type|file_stub|random_[mrsv]0)"
    r"|rho_io_wanted|freq_(fed|shear_measurement)": "Ludwig no longer uses it",
    r"lc_active_zeta": "its successor is lc_active_zeta1",
    r"bbl_ellipsoid_update_fd|driving_force_magnitude": NOT_IN_USE,
}


def names(text: str, prefixes: tuple[str, ...] = ("",)) -> set[str]:
    """The words of `text`, with each of the prefixes."""
    return {prefix + name for prefix in prefixes for name in text.split()}


def file_keys(*stems: str) -> set[str]:
    """The `_io_` keys of some quantities."""
    return names(
        "_io_freq _io_grid _io_format _input_io_format _output_io_format "
        "_io_mode _input_io_mode _output_io_mode",
        stems,
    )


FILES = file_keys("default", "lb", "rho", "vel", "porous_media")
FLUID = names("""
    size grid periodicity N_cycles N_start free_energy hydrodynamics viscosity viscosity_bulk
    fluid_rho0 rho0 lb_relaxation_scheme lb_halo_scheme force fpulse_amplitude fpulse_frequency
    distribution_initialisation distribution_uniform_u distribution_poiseuille_umax
    2d_kelvin_helmholtz_u0 2d_kelvin_helmholtz_delta 2d_kelvin_helmholtz_kappa
    boundary_walls boundary_speed_bottom boundary_speed_top boundary_walls_slip_active
    boundary_walls_slip_fraction_bot boundary_walls_slip_fraction_top
    porous_media_init porous_media_acell porous_media_file porous_media_data
    lb_bc_open lb_bc_inflow_type lb_bc_outflow_type lb_bc_inflow_rhou_u0 lb_bc_outflow_rhou_rho0
    freq_statistics stats_vel_print_vol_flux config_at_end freq_config freq_measure
    freq_shear_output paraview_io_freq random_seed
""")
COLLOIDS = names("""
    colloid_init colloid_random_no colloid_random_dh colloid_gravity colloid_buoyancy colloid_rho0
    colloid_rebuild_freq colloid_io_freq colloid_io_grid colloid_io_format colloid_io_format_input
    colloid_io_format_output calibration magnetic_b0
    boundary_lubrication_rcnormal boundary_lubrication_dhnormal
    lubrication_on lubrication_normal_cutoff lubrication_tangential_cutoff
    soft_sphere_on soft_sphere_epsilon soft_sphere_sigma soft_sphere_nu soft_sphere_cutoff
    pair_ss_cut_ij pair_ss_cut_ij_ntypes pair_ss_cut_ij_epsilon pair_ss_cut_ij_sigma
    pair_ss_cut_ij_nu pair_ss_cut_ij_hc lennard_jones_on lj_epsilon lj_sigma lj_cutoff
    yukawa_on yukawa_epsilon yukawa_kappa yukawa_cutoff
    wall_ss_cut_on wall_ss_cut_epsilon wall_ss_cut_sigma wall_ss_cut_nu wall_ss_cut_hc
    bond_fene_on bond_fene_k bond_fene_r0 angle_cosine_on angle_cosine_k
""") | names(
    "a0 ah r v w s m c h active b1 b2 nbonds bond1 bond2 nangles interact_type isfixedr isfixedv "
    "isfixedw isfixeds isfixedrxyz isfixedvxyz bc shape type magnetic rng al q0 q1 epsilon elabc "
    "euler elev1 elev2",
    ("colloid_one_", "colloid_two_", "colloid_three_", "colloid_random_"),
)
KNOWN = FILES | FLUID | COLLOIDS


def is_off(value: str) -> bool:
    """Whether a value is no, none, zero or a zero vector."""
    return value.lower() == "none" or all(part == 0 for part in meaning(value))


def refuse_retired(text: Input) -> None:
    """Stop at a key that has been replaced."""
    for key, successor in RETIRED.items():
        if key in text:
            raise text.error(key, f"is retired, in Ludwig too; use {successor}")


def warn_of_unread(text: Input, models: Mapping[str, str]) -> None:
    """Warn of each key that the run did not ask for, unless it is a known one set to off.

    `models` has the models' keys, each with the reason why it might have no effect.
    """
    for entry in list(text.unread()):
        key = entry.key
        if TUNING.fullmatch(key):
            continue
        why = next((why for keys, why in IDLE.items() if re.fullmatch(keys, key)), None)
        why = models.get(key, why)
        if key in KNOWN and key != "lb_io_freq":
            why = NOT_IN_USE
        if why is None:
            near = nearest(key, KNOWN | set(models))
            text.warn(key, "unknown key, ignored" + (f"; did you mean {near}?" if near else ""))
        elif not is_off(entry.value):
            text.warn(key, f"has no effect, as in Ludwig: {why}")
