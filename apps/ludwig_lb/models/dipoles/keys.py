"""The keys of the Ewald sum."""

from dataclasses import replace

from ludwig_lb.config import Config
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.inputs.vocabulary import names
from ludwig_lb.models.dipoles.config import Dipoles
from ludwig_lb.models.reader import Reader


def read(text: Input, config: Config) -> Config:
    if not text.switch("ewald_sum", ("1",)):
        return config
    text.need("ewald_mu", "ewald_rc", because="by ewald_sum")
    dipoles = Dipoles(
        strength=text.real("ewald_mu"),
        cutoff=text.real("ewald_rc"),
        sharpness=text.real("ewald_kappa_rc", Dipoles.sharpness),
    )
    return replace(config, models=(*config.models, dipoles))


READER = Reader(
    read, keys=names("ewald_sum ewald_mu ewald_rc ewald_kappa_rc"), idle="ewald_sum is off"
)
