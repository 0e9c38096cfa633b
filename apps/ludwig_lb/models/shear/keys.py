"""The keys of Lees-Edwards planes."""

from dataclasses import replace

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import names
from ..reader import Reader
from .config import LeesEdwards

KEYS = names("N_LE_plane LE_plane_vel LE_oscillation_period LE_time_offset LE_init_profile")
# What Ludwig does not shear, and --match-ludwig does.
IGNORING = {
    "symmetric_noise": "the diffusion of φ",
    "polar_active": "the advection of p",
    "lc_droplet": "the body force",
    "surfactant": "this free energy",
    "ternary": "this free energy",
}


def read(text: Input, config: Config) -> Config:
    planes, profile = text.whole("N_LE_plane"), text.switch("LE_init_profile")
    if not planes:
        if profile:
            raise text.error("LE_init_profile", "needs Lees-Edwards planes (see N_LE_plane)")
        return config
    if text.whole("LE_oscillation_period", 1) < 1:
        raise text.error("LE_oscillation_period", "must be above 0; leave it out for steady shear")
    if profile and config.initial.kind != "rest":
        text.warn("distribution_initialisation", "has no effect: LE_init_profile replaces it")
    if ignored := IGNORING.get(config.free_energy):
        reason = f"the numbers will differ from those of Ludwig, where {ignored} ignores the planes"
        text.warn("N_LE_plane", reason)
    shear = LeesEdwards(
        planes=planes,
        speed=text.real("LE_plane_vel"),
        period=text.whole("LE_oscillation_period"),
        time_offset=text.whole("LE_time_offset"),
        initial_profile=profile,
    )
    return replace(config, models=(*config.models, shear))


READER = Reader(read, keys=KEYS, idle="there are no Lees-Edwards planes")
