"""The generators of the subgrid particles' noise. csrc/subgrid.c has their motion."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..errors import ColloidError
from .state import SUBGRID, Particles

if TYPE_CHECKING:
    from mpi4py import MPI

MODULUS = 2**31 - 1  # of a generator, whose state lies between 0 and this


def seed_noise(comm: MPI.Intracomm, particles: Particles, seed: tuple[int, ...] | None) -> None:
    """Collective: give every subgrid particle a state that its generator can start from.

    That is the one in its record, or else its number. With a `seed`, it is a hash of that and
    its number.
    """
    subgrid = particles["bc"] == SUBGRID
    wrong = particles["index"][subgrid & (particles["ah"] > particles["al"])]
    if culprits := [index for part in comm.allgather(wrong[:1].tolist()) for index in part]:
        reason = "with thermal noise, ah cannot exceed al, which would make its mobility negative"
        raise ColloidError(f"subgrid particle {min(culprits)}: {reason}")
    index = particles["index"][subgrid].astype(np.int64)
    if seed is None:
        state = particles["rng"][subgrid] % MODULUS
        state = np.where(state, state, 1 + (index - 1) % (MODULUS - 1))
    else:
        entropy = ([part % 2**32 for part in (*seed, number)] for number in index.tolist())
        hashes = [np.random.SeedSequence(words).generate_state(1)[0] for words in entropy]
        state = 1 + np.array(hashes, np.int64) % (MODULUS - 1)
    particles["rng"][subgrid] = state
