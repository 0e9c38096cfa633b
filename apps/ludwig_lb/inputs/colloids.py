"""The keys of particle suspensions, and the values that they cannot have."""

import math
from dataclasses import replace

from ..colloids.config import (
    Bonds,
    Colloids,
    LennardJones,
    Lubrication,
    RandomSpheres,
    Repulsion,
    SoftSphere,
    Sphere,
    Yukawa,
)
from ..config import Format, Triple
from ..errors import as_in_ludwig, require
from .syntax import Input

LISTED = {"input_one": 1, "input_two": 2, "input_three": 3}
STARTS = ("none", "no_colloids", *LISTED, "input_random", "from_file")
ONLY_ONE = ("1",)  # Ludwig reads these switches as numbers


def read_colloids(text: Input, walls: bool, match_ludwig: bool) -> Colloids | None:
    start = text.choice("colloid_init", STARTS, "none")
    calibration = text.switch("calibration", ("on",))
    if start in ("none", "no_colloids"):
        if calibration:
            raise text.error("calibration", "needs exactly one colloid")
        return None
    spheres: tuple[Sphere, ...] | RandomSpheres | None = None
    if start in LISTED:
        spheres = tuple(_sphere(text, name) for name in ("one", "two", "three")[: LISTED[start]])
    elif start == "input_random":
        text.need("colloid_random_no", because="for input_random")
        spheres = RandomSpheres(
            sphere=_sphere(text, "random"),
            count=text.whole("colloid_random_no"),
            clearance=text.real("colloid_random_dh"),
            seed=text.whole("random_seed", RandomSpheres.seed),
        )
    if spheres and match_ludwig and text.whole("N_start"):
        text.warn("colloid_init", "places new colloids, as in Ludwig; from_file restarts them")
    both = _format(text, "colloid_io_format", "ascii")
    if text.triple("colloid_io_grid", text.triple("default_io_grid", (1, 1, 1))) != (1, 1, 1):
        key = "colloid_io_grid" if "colloid_io_grid" in text else "default_io_grid"
        text.warn(
            key, "colloids go to one file, which Ludwig reads as ASCII_SERIAL or BINARY_SERIAL"
        )
    intervals = (text.interval(key) for key in ("colloid_io_freq", "freq_measure"))
    colloids = Colloids(
        spheres=spheres,
        density=text.real("colloid_rho0", 1.0),
        gravity=text.vector("colloid_gravity"),
        buoyancy=text.vector("colloid_buoyancy"),
        magnetic_field=text.vector("magnetic_b0"),
        rebuild_every=text.whole("colloid_rebuild_freq", 1),
        pair=_pair(text, match_ludwig),
        lubrication=_lubrication(text),
        bonds=_bonds(text),
        wall_repulsion=_wall_repulsion(text),
        wall_lubrication_cutoff=text.real("boundary_lubrication_rcnormal") if walls else 0.0,
        wall_lubrication_offset=text.real("boundary_lubrication_dhnormal") if walls else 0.0,
        calibration=calibration,
        write_every=tuple(interval for interval in intervals if interval),
        input_format=_format(text, "colloid_io_format_input", both),
        output_format=_format(text, "colloid_io_format_output", both),
    )
    if calibration and any(colloids.gravity):
        text.warn("colloid_gravity", "has no effect, as in Ludwig: calibration sets its own")
    if colloids.wall_repulsion and not walls:
        text.warn("wall_ss_cut_on", "has no effect without boundary_walls")
    weighed = match_ludwig and any(colloids.gravity + colloids.buoyancy)
    if any(text.vector("force")) and (calibration or weighed):
        text.warn(
            "force", "has no effect, as in Ludwig: the fluid bears the colloids' weight instead"
        )
    if text.real("driving_force_magnitude"):
        raise text.error("driving_force_magnitude", "ludwig-lb does not have driven colloids")
    return colloids


def _format(text: Input, key: str, default: Format) -> Format:
    name = text.choice(key, ("ascii", "binary", "ascii_serial", "binary_serial"), default)
    return "ascii" if name.startswith("ascii") else "binary"


def _sphere(text: Input, name: str) -> Sphere:
    stem = f"colloid_{name}_"
    if stem + "type" in text:
        raise text.error(stem + "type", "is retired, in Ludwig too; use _bc, _shape and _active")
    subgrid = text.choice(stem + "bc", ("bbl", "subgrid"), None) == "subgrid"
    shape = text.choice(stem + "shape", ("sphere", "disk", "ellipsoid"), "sphere")
    if shape != "sphere":
        raise text.error(stem + "shape", f"{shape}: ludwig-lb does not have {shape}s")
    radii = [stem + radius for radius in (("ah", "al") if subgrid else ("a0",))]
    text.need(*radii, *[stem + "r"] * (name != "random"), because="for this colloid_init")
    for key in radii:
        if text.real(key) <= 0:
            raise text.error(key, "must be above 0")
    if text.real(stem + "ah") < 0:
        raise text.error(stem + "ah", "cannot be negative")
    if stem + "ah" not in text:
        text.warn(stem + "a0", f"without {stem}ah the radius in interactions is 0, as in Ludwig")
    if (bonds := text.whole(stem + "nbonds")) not in (0, 1, 2):
        raise text.error(stem + "nbonds", "must be 0, 1 or 2")
    partners = [f"{stem}bond{n + 1}" for n in range(bonds)]
    text.need(*partners, because=f"by {stem}nbonds")

    def fixed(key: str) -> Triple:
        if key not in text:
            return text.triple(key + "xyz")
        text.warn(key + "xyz", f"has no effect, as in Ludwig: {key} overrides it")
        return (1, 1, 1) if text.switch(key, ONLY_ONE) else (0, 0, 0)

    sphere = Sphere(
        a0=text.real(stem + "a0"),
        ah=text.real(stem + "ah"),
        v=text.vector(stem + "v"),
        w=text.vector(stem + "w"),
        s=text.vector(stem + "s"),
        m=text.vector(stem + "m"),
        active=text.switch(stem + "active"),
        b1=text.real(stem + "b1"),
        b2=text.real(stem + "b2"),
        c=text.real(stem + "c"),
        h=text.real(stem + "h"),
        bonds=tuple(map(text.whole, partners)),
        angle=bool(text.whole(stem + "nangles")),
        kind=text.whole(stem + "interact_type"),
        fixed_r=fixed(stem + "isfixedr"),
        fixed_v=fixed(stem + "isfixedv"),
        fixed_w=text.switch(stem + "isfixedw", ONLY_ONE),
        fixed_s=text.switch(stem + "isfixeds", ONLY_ONE),
        magnetic=text.switch(stem + "magnetic"),
        q=(text.real(stem + "q0"), text.real(stem + "q1")),
        subgrid=subgrid,
        al=text.real(stem + "al"),
        rng=text.whole(stem + "rng"),
    )
    if sphere.active and not any(sphere.m):
        raise text.error(stem + "m", "a squirmer needs an axis that is not zero")
    if sphere.magnetic and "ewald_sum" not in text:
        text.warn(stem + "magnetic", "has no effect, as in Ludwig, without ewald_sum")
    if any(sphere.q) and not (text.peek("free_energy") or "").lower().startswith("fe_electro"):
        for key in ("q0", "q1"):
            text.warn(stem + key, "has no effect, as in Ludwig: there are no ions")
    for key in ("b1", "b2"):
        if getattr(sphere, key) and not sphere.active:
            text.warn(stem + key, f"has no effect, as in Ludwig, without {stem}active")
    return sphere if name == "random" else replace(sphere, r=text.vector(stem + "r"))


def _numbers(text: Input, switch: str, prefix: str, names: str) -> list[float]:
    """The parameters of a potential. Only its strength, which comes first, may be 0 or less."""
    keys = [prefix + name for name in names.split()]
    text.need(*keys, because=f"by {switch}")
    for key in keys[1:]:
        if text.real(key) <= 0 and not (key == "yukawa_kappa" and text.real(key) == 0):
            raise text.error(key, "must be above 0")
    return [text.real(key) for key in keys]


def _repulsion(epsilon: float, sigma: float, nu: float, cutoff: float) -> Repulsion:
    return Repulsion(epsilon=epsilon, sigma=sigma, nu=nu, cutoff=cutoff)


def _pair(text: Input, match_ludwig: bool) -> SoftSphere | LennardJones | Yukawa | None:
    found: dict[str, SoftSphere | LennardJones | Yukawa] = {}
    if text.switch(key := "soft_sphere_on", ONLY_ONE):
        text.whole("soft_sphere_nu")  # Ludwig drops a fraction
        numbers = _numbers(text, key, "soft_sphere_", "epsilon sigma nu cutoff")
        found[key] = SoftSphere(table=(_repulsion(*numbers),))
    if text.switch(key := "lennard_jones_on", ONLY_ONE):
        epsilon, sigma, cutoff = _numbers(text, key, "lj_", "epsilon sigma cutoff")
        found[key] = LennardJones(epsilon=epsilon, sigma=sigma, cutoff=cutoff)
    if text.switch(key := "yukawa_on", ONLY_ONE):
        epsilon, kappa, cutoff = _numbers(text, key, "yukawa_", "epsilon kappa cutoff")
        found[key] = Yukawa(epsilon=epsilon, kappa=kappa, cutoff=cutoff)
    if text.switch(key := "pair_ss_cut_ij"):
        count, *keys = (f"{key}_{name}" for name in ("ntypes", "epsilon", "sigma", "nu", "hc"))
        text.need(count, *keys, because=f"by {key}")
        if not 1 <= (kinds := text.whole(count)) <= 1000:
            raise text.error(count, "must be from 1 to 1000")
        columns = [text.reals(name, kinds * (kinds + 1) // 2) for name in keys]
        for name, column in zip(keys[1:], columns[1:], strict=True):
            if min(column) < 0:
                raise text.error(name, "cannot be negative")
        found[key] = SoftSphere(table=tuple(map(_repulsion, *columns)))
    *overridden, last = found or [""]
    for key in overridden:
        if not match_ludwig:
            reason = f"only one pair potential can act, and {last} is on too"
            raise text.error(key, reason + as_in_ludwig("that one wins"))
        text.warn(
            key, f"has no effect, as in Ludwig: only one pair potential acts, and {last} wins"
        )
    return found.get(last)


def _lubrication(text: Input) -> Lubrication | None:
    if not text.switch("lubrication_on", ONLY_ONE):
        return None
    normal = max(0.0, text.real("lubrication_normal_cutoff"))
    tangential = max(0.0, text.real("lubrication_tangential_cutoff"))
    return Lubrication(normal_cutoff=normal, tangential_cutoff=tangential)


def _bonds(text: Input) -> Bonds | None:
    angles = text.switch("angle_cosine_on", ONLY_ONE)
    if not text.switch("bond_fene_on", ONLY_ONE):
        if angles:
            raise text.error("angle_cosine_on", "needs bond_fene_on")
        return None
    k, r0 = _numbers(text, "bond_fene_on", "bond_fene_", "k r0")
    angle_k = _numbers(text, "angle_cosine_on", "angle_cosine_", "k")[0] if angles else None
    return Bonds(k=k, r0=r0, angle_k=angle_k)


def _wall_repulsion(text: Input) -> Repulsion | None:
    if not text.switch("wall_ss_cut_on"):
        return None
    return _repulsion(*_numbers(text, "wall_ss_cut_on", "wall_ss_cut_", "epsilon sigma nu hc"))


def check_colloids(colloids: Colloids, sites: int) -> None:
    """Raise InputError for what no suspension can have. The particles are checked when placed."""
    spheres, pair, bonds = colloids.spheres, colloids.pair, colloids.bonds
    require(colloids.density > 0, "colloid_rho0", "must be above 0")
    require(colloids.rebuild_every >= 1, "colloid_rebuild_freq", "must be at least 1")
    pushed = any(colloids.gravity) or colloids.calibration
    reason = "cannot be combined with gravity or calibration"
    require(not (pushed and any(colloids.buoyancy)), "colloid_buoyancy", reason)
    cutoff = colloids.wall_lubrication_cutoff
    require(cutoff >= 0, "boundary_lubrication_rcnormal", "cannot be negative")
    require(not bonds or bonds.r0 > 0, "bond_fene_r0", "must be above 0")
    if isinstance(spheres, RandomSpheres):
        require(spheres.count >= 0, "colloid_random_no", "cannot be negative")
        require(spheres.clearance >= 0, "colloid_random_dh", "cannot be negative")
        radius = 0.0 if spheres.sphere.subgrid else min(spheres.sphere.a0, sites)
        volume = spheres.count * max(1.0, 4.0 / 3.0 * math.pi * radius**3)
        reason = f"{spheres.count} such spheres do not fit into {sites} sites"
        require(volume <= sites, "colloid_random_no", reason)
        spheres = (spheres.sphere,)
    require(all(len(s.bonds) <= 2 for s in spheres or ()), "bonds", "a sphere has at most two")
    if isinstance(pair, SoftSphere):
        triangle = pair.kinds and len(pair.table) == pair.kinds * (pair.kinds + 1) // 2
        require(triangle, "pair", "the table needs an entry for each pair of kinds")
        cut = all(law.cutoff > 0 or not law.epsilon for law in pair.table)
        require(cut, "pair_ss_cut_ij_hc", "must be above 0 wherever epsilon is not 0")
    elif pair:
        require(pair.cutoff > 0, "pair", "its cut-off must be above 0")
