"""The keys of a smectic."""

from dataclasses import replace
from typing import get_args

from ...config import Config
from ...inputs.syntax import Input
from ...inputs.vocabulary import names
from ..conserved.keys import COMPOSITION_KEYS, read_composition, read_gradient, read_scheme
from ..reader import Reader
from .config import Brazovskii, Gradient


def read(text: Input, config: Config) -> Config:
    text.need(*"ABKC", "mobility", because="for brazovskii")
    a, b, kappa, c = map(text.real, "ABKC")
    smectic = Brazovskii(
        a=a,
        b=b,
        kappa=kappa,
        c=c,
        gradient=read_gradient(text, get_args(Gradient), "for brazovskii"),
        **read_composition(text),
        **read_scheme(text, config),
    )
    return replace(config, models=(*config.models, smectic))


READER = Reader(read, ("brazovskii",), COMPOSITION_KEYS | names("A B K C"))
