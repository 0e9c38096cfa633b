"""Compiles the links of a route into the structures that csrc/replay.c runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from .._native import ffi
from ..datatypes import CompiledMove, Moves
from ..memory.shared import commit
from .link import Channel, Flow, Link, Round, Route


class Program:
    """One route, ready to replay. `c` is its `ph_route`."""

    def __init__(self, plan: Any, route: Route, links: Sequence[Link], rank: int) -> None:
        self._kept: list[object] = [plan]
        # By round: the links to other ranks, and those that MPI carries, each with its C side.
        self.links: list[list[tuple[Link, Any]]] = []
        self.channels: list[list[tuple[Channel, Any]]] = []
        self._rounds = ffi.new("ph_round[]", len(route))
        for k, round_ in enumerate(route):
            self._compile(self._rounds[k], round_, [x for x in links if x.key[1] == k], rank)
        self.c = ffi.new("ph_route *", {"plan": plan, "round": self._rounds, "rounds": len(route)})

    def _moves(self, moves: Iterable[CompiledMove], *, ordered: bool = False) -> Any:
        compiled = Moves(moves, ordered=ordered)
        self._kept.append(compiled)
        return compiled.c[0]

    def _compile(self, c_round: Any, round_: Round, links: Sequence[Link], rank: int) -> None:
        pack: list[CompiledMove] = []
        arrivals: dict[int, dict[int, CompiledMove]] = {}  # by rank, then by place in its list
        for link in links:
            for address, nbytes in link.uncommitted:
                commit(address, nbytes)
            if link.rank == rank and link.receive.paired:
                pieces = enumerate(link.receive.theirs)
                arrivals[rank] = {k: link.receive.move(k, piece) for k, piece in pieces}
                continue
            if link.rank == rank:
                link.send.private_buffer(in_place=False)
                link.receive.buffer = link.send.buffer
            pack += link.send.staged_moves().values()
            arrivals[link.rank] = link.receive.staged_moves()

        in_order = []
        if round_.ordered:
            taken: Counter[int] = Counter()
            for transfer in round_.receives:
                in_order.append(arrivals[transfer.rank].pop(taken[transfer.rank]))
                taken[transfer.rank] += 1

        others = [link for link in links if link.rank != rank]
        c_links = ffi.new("ph_link[]", len(others))
        self._kept.append(c_links)
        self.links.append(list(zip(others, c_links, strict=True)))
        self.channels.append([(x.channel, c) for x, c in self.links[-1] if x.channel])
        for link, c_link in self.links[-1]:
            c_link.unpack = self._moves(arrivals[link.rank].values())
            if link.counters:
                c_link.mine, c_link.theirs = (ffi.cast("uint64_t *", a) for a in link.counters[:2])
                c_link.bell = ffi.cast("uint32_t *", link.counters[2])
                self._direct(c_link.out, link.send)
                self._direct(getattr(c_link, "in"), link.receive)
            else:
                c_link.theirs = ffi.addressof(c_link, "arrived")
        c_round.pack = self._moves(pack)
        c_round.local = self._moves(arrivals.get(rank, {}).values())
        c_round.ordered = self._moves(in_order, ordered=True)
        c_round.link, c_round.links = c_links, len(others)
        c_round.uses_mpi = bool(self.channels[-1])

    def _direct(self, c_direct: Any, flow: Flow) -> None:
        if flow.direct:
            c_direct.turn = ffi.cast("uint64_t *", flow.turn)
            c_direct.moves = self._moves(flow.direct_moves())
