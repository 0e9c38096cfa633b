"""Compiles links into the structures that csrc/replay.c runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .._native import ffi, lib
from ..datatypes import Array, CompiledMove, Moves, Strided
from ..errors import Error
from ..memory.shared import address_of, commit
from ..notify import conclude, nanoseconds, text_from
from ..runtime.context import FORKED, Context
from .link import Link, Round, Route, Step

Pieces = Mapping[Link, tuple[Sequence[Strided], Sequence[Strided]]]  # sends and receives


def _direction_text(direction: tuple[int, ...]) -> str:
    return f"({', '.join(f'{side:+d}' if side else '0' for side in direction)})"


def _describe(link: Link) -> str:
    """What follows the link's rank in a message."""
    transfers = [t for t in link.round.receives if t.rank == link.rank]
    verb = "which sends" if transfers else "which receives"
    transfers = transfers or [t for t in link.round.sends if t.rank == link.rank]
    # The largest first, so that faces come before edges and corners.
    transfers.sort(key=lambda transfer: -transfer.piece.nbytes)
    directions: dict[str, dict[str, None]] = {}
    for transfer in transfers:
        found = directions.setdefault(transfer.label, {})
        if transfer.direction:
            found[_direction_text(transfer.direction)] = None
    parts = [
        f"{label} in direction {', '.join(list(found)[:2])}{', ...' * (len(found) > 2)}"
        if found
        else label
        for label, found in directions.items()
    ]
    return f", {verb} {' and '.join(parts)} (path: {link.path})"


class Replay:
    """The state of a plan's exchanges, `ph_plan`, over its `links` to other ranks."""

    def __init__(
        self,
        context: Context,
        links: Sequence[Link],
        what: str,
        timeout: float | None,
        arrays: Sequence[Array] = (),
    ) -> None:
        self.rank, self.links = context.rank, links
        self._context, self._what = context, what
        self._fields = {
            "name": ffi.new("char[]", what.encode()),
            "own": ffi.new("uintptr_t[]", [0, *map(address_of, arrays)]),
            "given": ffi.new("uintptr_t[]", 1 + len(arrays)),
            "spot": ffi.new("ph_spot[]", len(arrays)),
        }
        self.c = c = ffi.new("ph_plan *", self._fields)
        one_sided = [link.c.rma.channel.window for link in links if link.path == "rma"]
        c.operation.site, c.operation.polls = context.waiter.site, bool(one_sided)
        c.arrays, c.timeout_ns = len(arrays), nanoseconds(timeout)
        c.uses_mpi = any(link.uses_mpi for link in links)
        c.may_need_help = any(window.departure == lib.PH_WITH_A_FLUSH for window in one_sided)

    def describe_links(self) -> None:
        """Give C the words for its messages."""
        for link in self.links:
            if not link.c.description:
                link.c.description = link.new("char[]", _describe(link).encode(errors="replace"))

    def explain(self, status: int) -> str:
        """The message for a status of the core."""
        if self._context.gone == FORKED and self._context.size > 1:
            return f"this {self._what} is used {FORKED}"
        self.describe_links()
        return text_from(lib.ph_explain, self.c, status)

    def conclude(self, status: int, meanwhile: Callable[[float], object] | None = None) -> int:
        """Go on with a wait that has come to `status`. `meanwhile` gets the seconds so far."""

        def resume() -> int:
            if meanwhile:
                meanwhile((self.c.patience.now - self.c.patience.began) / 1e9)
            return int(lib.ph_resume(self.c))

        return conclude(status, resume, self.explain)

    def require_rest(self) -> None:
        """Raise unless an exchange could begin now."""
        if self.c.state != lib.PH_RESTING:
            shut = self.c.state == lib.PH_SHUT
            raise Error(self.explain(lib.PH_CLOSED if shut else lib.PH_IN_FLIGHT))


class Program:
    """One route, ready to replay on arrays with the strides of `arrays`. `c` is its `ph_program`.

    `pieces` has those of each of the route's links, the one to this rank itself included.
    """

    def __init__(
        self,
        replay: Replay,
        route: Route,
        pieces: Pieces,
        arrays: Sequence[Array] = (),
        *,
        own_strides: bool = True,
    ) -> None:
        self._replay, self._pieces = replay, pieces
        self._kept: list[object] = []
        direct = {
            flow.mine[k].slot for x in pieces for flow in (x.send, x.receive) for k in flow.direct
        }
        self._forms = [
            (a.dtype, ffi.new("int64_t[]", a.shape), ffi.new("int64_t[]", a.strides))
            for a in arrays
        ]
        forms = [
            (id(dtype), array.ndim, array.size, *rest)
            for array, (dtype, *rest) in zip(arrays, self._forms, strict=True)
        ]
        self._fields = {
            "round": ffi.new("ph_round[]", len(route)),
            "form": ffi.new("ph_form[]", forms),
            "copied_directly": ffi.new("bool[]", [k + 1 in direct for k in range(len(arrays))]),
        }
        self.c = c = ffi.new("ph_program *", self._fields)
        c.plan, c.rounds, c.own_strides, c.direct = replay.c, len(route), own_strides, bool(direct)
        links: list[list[Link]] = [[] for _ in route]
        for link in pieces:
            links[link.key[1]].append(link)
        for k, round_ in enumerate(route):
            self._compile(c.round[k], round_, links[k])

    def drop(self) -> None:
        """Let go of all that is large, once the plan is closed."""
        self._pieces, self._kept = {}, []

    def _moves(self, moves: Iterable[CompiledMove], *, ordered: bool = False) -> Any:
        if not (moves := list(moves)):
            return ffi.NULL, 0
        compiled = Moves(moves, ordered=ordered)
        self._kept.append(compiled)
        return compiled.c[0]

    def _steps(self, steps: Sequence[Step]) -> tuple[Any, int]:
        compiled = ffi.new("ph_step[]", [(step.function, step.data) for step in steps])
        self._kept += [compiled, steps]
        return compiled, len(steps)

    def _compile(self, c_round: Any, round_: Round, links: Sequence[Link]) -> None:
        rank = self._replay.rank
        others = [link for link in links if link.rank != rank]
        c_legs = ffi.new("ph_leg[]", len(others))
        self._kept.append(c_legs)
        legs = dict(zip(others, c_legs, strict=True))
        pack: list[CompiledMove] = []
        arrivals: dict[int, dict[int, CompiledMove]] = {}  # by rank, then by place in its list
        for link in links:
            packing, arrivals[link.rank] = (
                self._local(link) if link.rank == rank else self._leg(link, legs[link])
            )
            pack += packing.values()

        in_order = []
        if round_.ordered:
            taken: Counter[int] = Counter()
            for transfer in round_.receives:
                in_order.append(arrivals[transfer.rank].pop(taken[transfer.rank]))
                taken[transfer.rank] += 1

        for link, c_leg in legs.items():
            c_leg.unpack = self._moves(arrivals[link.rank].values())
        c_round.pack = self._moves(pack)
        c_round.local = self._moves(arrivals.get(rank, {}).values())
        c_round.ordered = self._moves(in_order, ordered=True)
        c_round.leg, c_round.legs = c_legs, len(others)
        c_round.before, c_round.befores = self._steps(round_.before)
        c_round.after, c_round.afters = self._steps(round_.after)

    def _local(self, link: Link) -> tuple[dict[int, CompiledMove], dict[int, CompiledMove]]:
        """The packing and the arrivals of the link from this rank to itself."""
        sends, receives = self._pieces[link]
        if link.receive.paired:
            return {}, dict(enumerate(map(CompiledMove.between, receives, sends)))
        link.send.use_private_buffer()
        link.receive.buffer = link.send.buffer
        return link.send.staged_moves(sends), link.receive.staged_moves(receives)

    def _leg(self, link: Link, c: Any) -> tuple[dict[int, CompiledMove], dict[int, CompiledMove]]:
        """The same for another rank's, whose other moves go into `c`."""
        sends, receives = self._pieces[link]
        c.link = link.c
        while link.uncommitted:
            commit(*link.uncommitted[-1])
            link.uncommitted.pop()
        c.send = self._moves(link.send.direct_moves(sends))
        c.receive = self._moves(link.receive.direct_moves(receives))
        if self._forms:
            c.pack_spare = self._moves(link.send.spare_moves(sends))
            c.unpack_spare = self._moves(link.receive.spare_moves(receives))
        if not (link.uses_mpi or link.round.sized):
            return link.send.staged_moves(sends), link.receive.staged_moves(receives)
        offered = link.path == "rma" and link.c.rma.offers
        outgoing, packing = link.send.parts(sends, in_place=not offered)
        incoming, arrivals = link.receive.parts(receives, in_place=not link.round.reduces)
        c.outbox, c.inbox = boxes = [ffi.new("ph_part[]", parts) for parts in (outgoing, incoming)]
        c.parts_out, c.parts_in = len(outgoing), len(incoming)
        self._kept += boxes
        return packing, arrivals
