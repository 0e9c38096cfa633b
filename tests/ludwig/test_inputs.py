"""Input files: as people save them, what is refused, and what draws a warning."""

import dataclasses
import math
import re
import warnings

import ludwig_lb as lb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from launch import ROOT, SHARED, needs_shared
from ludwig.reference import TIERS
from ludwig_lb import reading
from ludwig_lb.inputs import vocabulary
from ludwig_lb.inputs.checks import check
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.models.binary import keys as binary_keys
from ludwig_lb.models.binary.config import wetting_h_for_angle

PLAIN = "size 8_6_4\nN_cycles 10\nfree_energy none\nviscosity 0.1\nstats_vel_print_vol_flux yes\n"
BASE = "size 8_6_4\nN_cycles 10\n"
MIXTURE = (
    "free_energy symmetric\nsymmetric_a -0.0625\nsymmetric_b 0.0625\nsymmetric_kappa 0.04\n"
    "mobility 0.15\nfd_gradient_calculation 3d_27pt_solid\n"
)
SPHERE = "colloid_init input_one\ncolloid_one_a0 1.25\ncolloid_one_ah 1.25\ncolloid_one_r 3_3_3\n"
TWO_SETS = MIXTURE.removeprefix("free_energy symmetric\n") + "free_energy symmetric_lb"


def configure(text, match_ludwig=False):
    entries = Input(text, "in")
    return reading.configure(entries, match_ludwig), entries.warnings


SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "latin1": (PLAIN + "# viscosité\n").encode("latin-1"),
    "tabs": PLAIN.replace(" ", "\t\t").encode(),
    "no-break-space": PLAIN.replace(" ", "\xa0").encode(),
    "blank-lines": PLAIN.replace("\n", " \n \t \n\n").encode(),
    "indented": PLAIN.replace("\n", "\n   # a b\n   # c\n  ").encode(),
    "trailing-comments": PLAIN.replace("\n", "# so\n", 2).replace("1\n", "1  # 5\n").encode(),
    "long-lines": ("#" * 5000 + "\n" + PLAIN.replace(" ", " " * 300)).encode(),
    "no-final-newline": PLAIN.strip().encode(),
    "no-free-energy": PLAIN.replace("free_energy none\n", "").encode(),
    "same-twice": (PLAIN + "viscosity 1.00E-1\nstats_vel_print_vol_flux on\n").encode(),
    "numbers": PLAIN.replace("10", "+10.0").replace("0.1", ".1").encode(),
    "capitals": PLAIN.replace("none", "NONE").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    (tmp_path / "input").write_bytes(SAVED[form])
    with warnings.catch_warnings(action="error"):
        config = lb.read_input(tmp_path / "input")
    output = lb.Output(volume_flux=True)
    assert config == lb.Config(size=(8, 6, 4), steps=10, viscosity=0.1, output=output)


def test_a_switch_that_ludwig_misreads_is_obeyed_with_a_warning(tmp_path):
    (tmp_path / "input").write_text(PLAIN.replace("yes", "YES"))
    with pytest.warns(lb.InputWarning, match="input:5: stats_vel_print_vol_flux: taken as on"):
        assert lb.read_input(tmp_path / "input").output.volume_flux


DUCT = (
    "boundary_walls 0_1_1\nperiodicity 0_0_0\nlb_bc_inflow_type rhou\nlb_bc_outflow_type rhou\n"
    "lb_bc_open yes"
)
YUKAWA = "yukawa_on 1\nyukawa_epsilon 1\nyukawa_kappa 1\nyukawa_cutoff 2\n"
WETTED_WALLS = re.sub("fd_gradient.*\n", "boundary_walls 0_0_1\nsymmetric_theta 60\n", MIXTURE)

# The last line of each is at fault.
REFUSED = [
    ("viscosity 0,1", "decimal mark"),
    ("viscosity -0.1", "above 0"),
    ("viscosity 0", "above 0"),
    ("viscosity nan", "not a number"),
    ("viscosity 1e999", "not a number"),
    ("viscosity 1_0", "not a number"),
    ("viscosity = 0.1", "not a number"),
    ("viscosity 1 / 6", "one value"),
    ("viscosity", "no value"),
    ("viscosity 0.1\nviscosity 0.2", "0.1 on line 3"),
    ("force 1e-5_0", "3 numbers"),
    ("force 1e-5 0 0", "3 numbers"),
    ("N_start 1e3", "whole number"),
    ("N_start -1", "negative"),
    ("freq_config 10 000", "one value"),
    ("freq_config 99999999999", "out of range"),
    ("fluid_rho0 0", "above 0"),
    ("periodicity 1_2_1", "0 or 1"),
    ("config_at_end maybe", "neither yes nor no"),
    ("lb_relaxation_scheme mrt", "m10, bgk, trt"),
    ("lb_halo_scheme lb_halo_reducd", "did you mean lb_halo_reduced"),
    ("distribution_initialisation 2d_shear", "did you mean 2d_shear_wave"),
    ("colloid_init random", "unknown value"),
    ("default_io_format hdf5", "binary, ascii"),
    ("vel_io_grid 0_1_1", "at least one"),
    ("vel_io_grid 1_1_5", "more files than sites"),
    ("rho_io_freq -1", "negative"),
    ("porous_media_file capillary.dat", "not a name"),
    ("porous_media_init simple_cubic\nporous_media_acell 4", "divide"),
    ("boundary_walls 1_0_0\nboundary_speed_top 0.1", "normal to x"),
    ("boundary_walls 0_0_1\nboundary_walls_slip_fraction_top 0_0_2", "0 to 1"),
    ("lb_bc_inflow_type rhou\nlb_bc_outflow_type rhou\nlb_bc_open yes", "two axes"),
    ("hydrodynamics off", "nothing would change"),
    ("freq_vel 100", "vel_io_freq"),
    ("freq_shear_output 5", "stress profile"),
    ("viscosity_model arrhenius", "binary fluid"),
    (MIXTURE + "fd_advection_scheme_order 6", "from 1 to 5"),
    (MIXTURE + "fe_force_method relaxation", "did you mean relaxation_symmetric"),
    (MIXTURE + "phi_initialisation block_W", "unknown value"),
    (MIXTURE + "symmetric_h 0.1\nsymmetric_theta 60", "not both"),
    (MIXTURE + "A -1\nB 1\nK -1", "negative"),
    (MIXTURE + "A 1\nB 1\nK 1\nphi_initialisation drop", "interface width"),
    ("periodicity 1_0_1", "drain away through the ends of y"),
    ("porous_media_init wall_x\nperiodicity 0_1_0", "ends of z"),
    ("boundary_walls 0_1_1\nboundary_speed_top 0.01", "on one axis"),
    ("boundary_walls 0_1_0\nboundary_walls_slip_fraction_top 0_0_1", "without boundary_walls"),
    (TWO_SETS + "\ngrad_mu 1_0_0", "needs free_energy symmetric"),
    (f"{TWO_SETS}\n{DUCT}", "no rule for φ"),
    (WETTED_WALLS + "fd_gradient_calculation 3d_7pt_fluid", "must be 3d_27pt_solid"),
    (SPHERE + YUKAWA + "lj_epsilon 1\nlj_sigma 1\nlj_cutoff 2\nlennard_jones_on 1", "only one"),
    ("porous_media_init circle_xy", "as long in x as in y"),
    ("calibration on", "exactly one colloid"),
    (SPHERE + "colloid_one_shape ellipsoid", "ellipsoids"),
    (SPHERE + "colloid_one_active yes\ncolloid_one_m 0_0_0", "needs an axis"),
    (SPHERE + "colloid_rebuild_freq 0", "at least 1"),
    (SPHERE + "colloid_io_format xml", "unknown value"),
    (SPHERE + "lennard_jones_on 1\nlj_epsilon 1\nlj_sigma 1\nlj_cutoff -2", "above 0"),
    ("colloid_init input_random\ncolloid_random_a0 1\ncolloid_random_no 2000000000", "do not fit"),
]


@pytest.mark.parametrize(("lines", "reason"), REFUSED, ids=[r[0].split("\n")[-1] for r in REFUSED])
def test_a_refusal_names_file_line_and_key(lines, reason):
    text = BASE + lines
    key = text.split("\n")[-1].split()[0]
    with pytest.raises(lb.InputError) as refusal:
        configure(text)
    assert str(refusal.value).startswith(f"in:{len(text.splitlines())}: {key}: ")
    assert reason in str(refusal.value)
    assert refusal.value.key == key
    assert "\n" not in str(refusal.value)  # one mistake does not bring on others


def test_one_refusal_names_all_the_mistakes():
    lines = {
        "size 8_8": "3 numbers",
        "viscosity -1": "above 0",
        "force": "no value",
        "boundary_walls 0_1_x": "whole number",
        "lb_relaxation_scheme mrt": "unknown value",
        "fluid_rho0 0": "above 0",
        "colloid_one_a0 -1": "above 0",
        "colloid_rebuild_freq 0": "at least 1",
        "symmetric_kappa 0,1": "decimal mark",
    }
    sound = "periodicity 1_0_1\ncolloid_init input_one\nfree_energy symmetric\nsymmetric_a -1\n"
    sound += "symmetric_b 1\nfd_gradient_calculation 3d_7pt_fluid\nphi_initialisation drop\n"
    with pytest.raises(lb.InputError) as refusal:
        configure("\n".join([*lines, sound]))
    said = str(refusal.value).splitlines()
    for number, (line, reason) in enumerate(lines.items(), 1):
        assert re.match(f"in:{number}: {line.split()[0]}: .*{reason}", said[number - 1])
    missing = [line.split(": ")[1] for line in said[len(lines) :]]
    assert missing == ["N_cycles", "colloid_one_r", "mobility"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size 2000000000_2000000000_1\nN_cycles 1", "above the limits"),
        ("size 900_900_900\nN_cycles 1\nvel_io_grid 900_900_900", "more than 100000 files"),
        ("".join(f"key{n} 1\n" for n in range(10**5)), "at most 2000 keys"),
        ("word\n" * 10**5, "in:50: word: no value[^\n]*\nin: size"),
        (BASE + "viscosity " + "1" * 10**6 + "x", "not a number"),
    ],
    ids=["sites", "files", "keys", "mistakes", "digits"],
)
def test_absurd_inputs_are_refused_at_once(text, message):
    with pytest.raises(lb.InputError, match=message):
        configure(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size 64_64\nN_cycles 1", "in:1: size: expected 3 numbers"),
        ("size 4_0_4\nN_cycles 1", "in:1: size: needs at least one site"),
        ("", "in: size: is required"),
        ("size 4_4_4\nN_cycle 3", r"in: N_cycles: is required \(is line 2 a misspelling"),
        (BASE + MIXTURE.replace("mobility 0.15\n", ""), "in: mobility: is required"),
        (BASE + "\0\1", "not a text file"),
    ],
)
def test_missing_and_malformed_essentials(text, message):
    with pytest.raises(lb.InputError, match=message):
        configure(text)


def test_an_unreadable_file_is_named(tmp_path):
    for path in (tmp_path / "absent", tmp_path):
        with pytest.raises(lb.InputError, match=f"{path}: cannot read"):
            lb.read_input(path)


WARNED = [
    ("viscosty 0.1", "did you mean viscosity?"),
    ("Viscosity 0.1", "did you mean viscosity?"),
    ("qqqq 1", "unknown key"),
    ("viscosity 0.1 (water)", "words after"),
    ("lb_io_freq 5", "freq_config"),
    ("temperature 1e-4", "thermal noise"),
    ("mobility 0.1", "no effect"),
    ("lc_a0 0.1", "liquid crystal"),
    ("boundary_speed_top 0.01", "no effect"),
    ("boundary_walls 0_1_1\nboundary_speed_top 0.01", "one axis"),
    ("lb_relaxation_scheme BGK\nviscosity_bulk 0.3", "one relaxation time"),
    ("distribution_initialisation 2d_shear_wave\nfluid_rho0 2", "density of 1"),
    ("periodicity 1_0_1", "y is neither periodic nor walled"),
    ("config_at_end off", "is written"),
    (MIXTURE + "boundary_walls 0_0_1\nsymmetric_theta 60", "without --match-ludwig boundary_walls"),
    (MIXTURE.replace("symmetric\n", "symmetric_lb\n") + "grad_mu 1_0_0", "no effect"),
    (SPHERE + "colloid_one_b1 0.1", "without colloid_one_active"),
    (SPHERE + "colloid_gravity 0_0_1\nforce 1e-6_0_0", "bears the colloids' weight"),
    (SPHERE + MIXTURE + "porous_media_init wall_x\ncolloid_one_h 0.1", "beside a porous solid"),
    (SPHERE + MIXTURE + "fe_force_method phi_gradmu", "will differ"),
    (SPHERE + TWO_SETS.replace("solid", "fluid"), "will differ"),
    ("boundary_walls 0_0_1\nboundary_walls_slip_active yes\n" + TWO_SETS, "will differ"),
]


@pytest.mark.parametrize(("lines", "reason"), WARNED, ids=[w[0].split("\n")[-1] for w in WARNED])
def test_a_line_without_its_apparent_effect_draws_one_warning(lines, reason):
    text = BASE + lines
    (warning,) = configure(text, match_ludwig=True)[1]
    assert warning.startswith(f"in:{len(text.splitlines())}: {text.splitlines()[-1].split()[0]}: ")
    assert reason in warning


def test_what_is_switched_off_is_silent():
    off = "N_LE_plane 0\nisothermal_fluctuations off\nghost_modes off\ncolloid_init no_colloids\n"
    off += "colloid_gravity 0.0_0.0_0.0\nlubrication_on 0\nreorder 1\nhydrodynamics on\n"
    off += "porous_media_init none\nviscosity_model none\n"
    assert configure(BASE + off) == (lb.Config(size=(8, 6, 4), steps=10), [])


def test_file_options_follow_ludwigs_precedence():
    lines = "default_io_format ASCII\nvel_output_io_format binary\ndefault_io_freq 5\n"
    lines += "rho_io_freq 0\nlb_io_grid 2_1_1\nfreq_statistics -1\n"
    output = configure(BASE + lines)[0].output
    assert (output.vel.input_format, output.vel.output_format) == ("ascii", "binary")
    assert (output.rho.output_format, output.dist.output_grid) == ("ascii", (2, 1, 1))
    assert (output.dist.every, output.rho.every, output.vel.every) == (0, 0, 5)
    assert output.statistics_every == 0


def test_only_ludwig_drops_the_wetting_with_the_short_names():
    lines = BASE + MIXTURE + "porous_media_init wall_z\nsymmetric_h 0.01\n"
    assert configure(lines)[0].binary.wetting_h == 0.01
    assert configure(lines + "A -1\nB 1\nK 1\n")[0].binary.wetting_h == 0.01
    config, said = configure(lines + "A -1\nB 1\nK 1\n", match_ludwig=True)
    assert (config.binary.a, config.binary.wetting_h, len(said)) == (-1, 0, 4)


@pytest.mark.parametrize("degrees", [10, 60, 90, 135])
def test_the_wetting_parameter_gives_its_angle(degrees):
    h = wetting_h_for_angle(degrees, 0.04, 0.0625) / math.sqrt(0.04 * 0.0625)
    assert ((1 + h) ** 1.5 - (1 - h) ** 1.5) / 2 == pytest.approx(math.cos(math.radians(degrees)))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"size": (4, 4)}, "size"),
        ({"size": (4, 4, 4.5)}, "size"),
        ({"force": 1e-5}, "force"),
        ({"viscosity": math.nan}, "viscosity"),
        ({"relaxation": "BGK"}, "relaxation"),
        ({"walls": lb.Walls(axes=(0, 1))}, "walls.axes"),
    ],
)
def test_a_config_built_by_hand_is_checked(change, name):
    with pytest.raises(lb.InputError, match=f"^{name}: "):
        check(dataclasses.replace(lb.Config(size=(4, 4, 4)), **change))


VALUES = ["0", "1", "-1", "2", "0.5", "1e300", "yes", "no", "1_1_1", "0_0_0", "-1_2_0", "x", "rhou"]


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["", MIXTURE, SPHERE]),
    st.dictionaries(st.sampled_from(sorted(vocabulary.KNOWN)), st.sampled_from(VALUES), max_size=3),
)
def test_any_input_is_read_or_refused_by_a_key(start, changes):
    lines = dict(line.split() for line in (BASE + start).splitlines()) | changes
    try:
        configure("".join(f"{key} {value}\n" for key, value in lines.items()))
    except lb.InputError as error:
        assert error.key in vocabulary.KNOWN | binary_keys.KEYS


def test_the_docs_list_every_key_of_the_fluid():
    page = (ROOT / "docs" / "ludwig-lb.md").read_text()
    listed = set(re.findall(r"`(\w+)`", page))
    assert not (vocabulary.FLUID | binary_keys.KEYS - vocabulary.file_keys("phi")) - listed


def test_the_docs_list_every_key_of_the_colloids():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "colloids.md").read_text()))
    keys = {re.sub("^colloid_(one|two|three|random)_", "", key) for key in vocabulary.COLLOIDS}
    unused = {"no", "dh", "type", "magnetic", "rng", "al", "q0", "q1", "epsilon"}
    assert keys - listed == unused | {"elabc", "euler", "elev1", "elev2"}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*/input")), ids=lambda p: p.parent.name)
def test_the_examples_draw_no_warning(path):
    assert configure(path.read_text())[1] == []


@needs_shared
def test_the_reference_inputs_have_no_unknown_key():
    paths = sorted(SHARED.glob(f"ludwig/cases/[{''.join(TIERS)}]/*/input*"))
    assert paths
    for path in paths:
        assert not [w for w in configure(path.read_text())[1] if "unknown" in w], path
