"""Exchanges of varying length, against messages that every rank can work out for itself."""

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

import pgashalo as ph

RECORD = np.dtype([("position", "f8", 3), ("label", "i2")])


def message(source, target, turn):
    random = np.random.default_rng([source, target, turn])
    length = random.choice([0, 1, 7, 3 * turn, 20_000 if turn % 9 == 5 else 2])
    records = np.zeros(length, RECORD)
    records["position"], records["label"] = random.random((length, 3)), turn
    return records


def swap(transports):
    comm = ph.world()
    me, ring = comm.rank, max(1, comm.size - 1)  # the last of several ranks has no neighbours
    neighbours = sorted({(me + step) % ring for step in (-1, 0, 1)}) if me < ring else []
    for transport in transports:
        with ph.Mailbox(neighbours, RECORD, transport=transport) as mailbox:
            results = []
            for turn in range(70):
                outgoing = {rank: message(me, rank, turn) for rank in neighbours}
                results.append(mailbox.exchange({r: m for r, m in outgoing.items() if len(m)}))
            for turn, incoming in enumerate(results):
                assert list(incoming) == neighbours
                for rank, records in incoming.items():
                    np.testing.assert_array_equal(records, message(rank, me, turn), strict=True)
            assert mailbox.timings.exchanges == 70
            with pytest.raises(ph.Error, match="not among"):
                mailbox.exchange({comm.size: message(0, 0, 0)})
            if neighbours:
                with pytest.raises(ph.Error, match="one-dimensional array of"):
                    mailbox.exchange({me: np.zeros(3)})
        with pytest.raises(ph.Error, match="closed"):
            mailbox.exchange({})
    with pytest.raises(ph.Error, match="names rank 99"):
        ph.Mailbox([99] if me == 0 else [])
    with pytest.raises(ph.Error, match="dtype"):
        ph.Mailbox([], object)
    with pytest.raises(ph.Error, match="rank 1"):
        ph.Mailbox([1] if me == 0 else [])


def test_messages_of_any_length_arrive():
    on_ranks(3, swap, TRANSPORTS)


@pytest.mark.slow
def test_messages_arrive_between_hosts():
    on_ranks(4, swap, ["auto", "rma"], two_hosts=True)


def beyond_2_gib():
    comm, length = ph.world(), (1 << 28) + 16
    words = np.zeros(length if comm.rank == 0 else 0)
    words[:: 1 << 25] = 1.5
    with ph.Mailbox([1 - comm.rank], transport="p2p") as mailbox:
        (got,) = mailbox.exchange({1 - comm.rank: words}).values()
    assert (len(got), got.sum(), got[:: 1 << 25].sum()) == (
        length * comm.rank,
        *[13.5 * comm.rank] * 2,
    )


@pytest.mark.huge
def test_a_message_of_more_than_2_gib():
    on_ranks(2, beyond_2_gib)
