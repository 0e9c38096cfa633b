"""A halo's exchange, its linear part and its transpose, for libraries that differentiate.

They are the three routes of one plan beside the halo's own, so that neither a derivative nor a
run in another thread needs anything of the program. csrc/stamped.c says how they are kept apart.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._native import ffi, lib
from ..arrays.agreement import Agreement
from ..arrays.arguments import blocks_of
from ..arrays.ghost_plan import HaloSpec
from ..arrays.halo import Halo
from ..datatypes import Array, Strided
from ..errors import Error, RankLeft
from ..memory.shared import private_bytes
from ..notify import conclude
from ..plan.engine import Engine
from ..runtime import shutdown
from ..runtime.context import Context
from ..transport.link import Arrays, Round, Route, Transfer

FORWARD, LINEAR, ADJOINT = lib.PH_FORWARD, lib.PH_LINEAR, lib.PH_ADJOINT
STAMP_WORDS = ffi.sizeof("ph_stamp") // np.dtype(np.int64).itemsize
RULE = "All ranks must make and differentiate the same exchanges, in the same order"

Form = tuple[tuple[int, ...], str]  # an array's shape, and the name of its dtype

_keys = itertools.count(1)


def checked(halo: Any) -> Halo:
    """`halo`, if it is an open one."""
    if not isinstance(halo, Halo):
        raise Error(f"exchange takes a Halo first, not {type(halo).__name__}")
    halo.inner.require_open()
    return halo


def flattened(halo: Halo, given: Sequence[Any], form: Callable[[Any], Form]) -> list[Any]:
    """The arrays of a call in one list, if they are like the halo's own. It starts nothing."""
    slots, found = checked(halo).inner.spec.slots, []
    if len(given) != len(slots):
        raise Error(f"this Halo has {len(slots)} fields, but was given {len(given)} for them")
    for slot, argument in zip(slots, given, strict=True):
        for array, own in zip(blocks_of(argument, len(slot.arrays)), slot.arrays, strict=True):
            shape, dtype = form(array)
            if (shape, dtype) != (own.shape, own.dtype.name):
                raise slot.misfit(own, shape, dtype)
            found.append(array)
    return found


def regrouped(given: Sequence[Any], results: Sequence[Any]) -> Any:
    """`results` in lists where `given` has them, and in a tuple if there are several."""
    rest = iter(results)
    grouped = [
        [next(rest) for _ in argument] if isinstance(argument, list | tuple) else next(rest)
        for argument in given
    ]
    return grouped[0] if len(grouped) == 1 else tuple(grouped)


def _describe(stamp: Any) -> str:
    kind = {FORWARD: "an exchange", LINEAR: "a tangent", ADJOINT: "a gradient"}[stamp.kind]
    origin = f" that derives from call {stamp.origin}" * bool(stamp.origin)
    batch = f", in a batch of {stamp.batch}" * (stamp.batch != 1)
    return f"as call {stamp.number} {kind} of Halo number {stamp.halo}{origin}{batch}"


class Library:
    """The plans of one library. `settle` waits for the exchanges that it has yet to run."""

    def __init__(self, name: str, settle: Callable[[], None] = lambda: None) -> None:
        self.what, self.settle = f"pgashalo.interop.{name}.exchange", settle
        self.successions: dict[Context, Succession] = {}
        shutdown.undelivered[self] = settle

    def plan(self, halo: Halo, prepare: Callable[[], object] = lambda: None) -> StampedPlan:
        """The plan for an open halo. The first call is collective, and runs `prepare`."""
        context, serial = halo.inner.context, halo.inner.lifetime.serial
        if succession := self.successions.get(context):
            if plan := succession.plans.get(serial):
                return plan
            self.settle()
            succession.announce(f"the first use of Halo {halo.inner.number}")
        with context.together(f"the first {self.what} of a Halo") as facts:
            facts["the halo"] = halo.inner.number
            prepare()
        if succession := self.successions.get(context):  # dropped halos may just have ended it
            succession.begin_again()
        self.settle()
        return StampedPlan(halo, self)


class Succession:
    """The order of one library's exchanges on one communicator. It ends with their last plan."""

    def __init__(self, context: Context, library: Library) -> None:
        self._context, self._library = context, library
        self.c = ffi.new("ph_sequence *")
        self.agreement = Agreement(context, library.what, "the calls", RULE)
        self.plans: dict[int, StampedPlan] = {}  # by their halos' serial numbers
        self.first_failure = ""
        library.successions[context] = self

    def recall(self) -> None:
        """Bring the agreement up to date with what C has done."""
        agreement, calls = self.agreement, self.c.calls
        for number in range(max(agreement.calls, calls - lib.PH_RECENT_STAMPS) + 1, calls + 1):
            agreement.plans.append(_describe(self.c.recent[number % lib.PH_RECENT_STAMPS]))
        agreement.calls = calls

    def announce(self, collective: str) -> None:
        """Tell those who may be waiting for an exchange that something else comes next here."""
        self.recall()
        self.c.calls = self.agreement.calls = self.c.calls + 1
        self.agreement.plans.append(collective)
        self.agreement.tell()

    def begin_again(self) -> None:
        """Count from the start. After a failure on any rank, all the plans end. Collective."""
        (failed,) = self._context.maximum([self.c.failed], self._library.what)
        self.agreement.restart()
        self.c.calls = 0
        for plan in list(self.plans.values()) if failed else ():
            plan.end()

    def lose(self, serial: int) -> None:
        """Forget a plan that has ended. Collective."""
        del self.plans[serial]
        if not self.plans:
            del self._library.successions[self._context]
            self.agreement.free()


def _stamped(round_: Round, stamps: Array, neighbours: Sequence[int]) -> Round:
    """`round_`, with a stamp to and from each other rank in it."""
    ranks = {transfer.rank for transfer in (*round_.sends, *round_.receives)}
    rows = [(k, rank) for k, rank in enumerate(neighbours, 1) if rank in ranks]
    sends = [Transfer(rank, Strided.of(stamps[0]), "its stamp") for _, rank in rows]
    receives = [Transfer(rank, Strided.of(stamps[k]), "its stamp") for k, rank in rows]
    return round_._replace(sends=[*round_.sends, *sends], receives=[*round_.receives, *receives])


def _routes(spec: HaloSpec, arrays: Sequence[Array]) -> list[Route]:
    """By kind."""
    pattern = spec.pattern(spec.widest)
    patterns = pattern, pattern.linear()
    return [*(each.routes(arrays)[0] for each in patterns), *pattern.adjoint_routes(arrays)]


class StampedPlan:
    """The plan that `ph_exchange_stamped` knows by `key`, for arrays in C order. Collective.

    It ends with its halo, but does not keep that alive. `failure` is the last one's exception.
    """

    def __init__(self, halo: Halo, library: Library) -> None:
        context, spec, lifetime = halo.inner.context, halo.inner.spec, halo.inner.lifetime
        self.key, self._rank, self._library = next(_keys), context.rank, library
        self.failure: BaseException | None = None
        # They are never touched, and so take no memory.
        own = [
            private_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
            for slot in spec.slots
            for array in slot.arrays
        ]
        self.dtypes = tuple(array.dtype for array in own)
        routes = _routes(spec, own)
        ranks = {t.rank for route in routes for r in route for t in (*r.sends, *r.receives)}
        self._neighbours = sorted(ranks - {context.rank})
        stamps = np.zeros((1 + len(self._neighbours), STAMP_WORDS), np.int64)
        routes = [[_stamped(r, stamps, self._neighbours) for r in route] for route in routes]
        self._engine = engine = Engine(
            context,
            routes,
            spec.transport,
            "Halo",
            timeout=spec.timeout,
            arrays=Arrays(own, lambda _: routes),  # no other strides come
        )
        self._message = None
        try:
            with context.together(library.what):
                programs = [engine.program(kind).c for kind in (FORWARD, LINEAR, ADJOINT)]
        except Error:
            engine.free()
            raise
        succession = library.successions.get(context) or Succession(context, library)
        succession.agreement.neighbours.update(self._neighbours)
        succession.plans[lifetime.serial], self._succession = self, succession
        self._fields = {
            "key": self.key,
            "halo": lifetime.serial,
            "sequence": succession.c,
            "program": programs,
            "stamp": ffi.from_buffer("ph_stamp[]", stamps),
            "neighbours": len(self._neighbours),
            "bytes": ffi.new("int64_t[]", [array.nbytes for array in own]),
            "arrays": ffi.new("void *[]", len(own)),
            "attend": _attend,
            "self": ffi.new_handle(self),
        }
        self._c = ffi.new("ph_stamped *", self._fields)
        lib.ph_enrol(self._c)
        lifetime.at_end(self.end)

    def end(self) -> None:
        """Let the exchanges that are due finish, and give everything back. Collective."""
        if self._fields:
            self._library.settle()
            lib.ph_retire(self._c)
            self._engine.free()
            self._fields = {}
            self._succession.lose(self._c.halo)

    def attend(self, status: int, neighbour: int) -> Any:
        """Look after a wait that has come to `status`. Returns the message if it has failed."""
        succession = self._succession
        try:
            if succession.c.failed:
                raise Error(
                    "an earlier exchange has failed, so the ranks may be out of step: make new "
                    f"halos. It said: {succession.first_failure}"
                )
            succession.recall()
            self._check(status, neighbour)
        except BaseException as error:  # nothing can be raised through C
            self.failure, text = error.with_traceback(None), str(error) or repr(error)
            succession.first_failure = succession.first_failure or text
            self._message = ffi.new("char[]", text.encode(errors="replace"))
            return self._message
        return ffi.NULL

    def _check(self, status: int, neighbour: int) -> None:
        agreement = self._succession.agreement
        if neighbour >= 0:
            theirs = _describe(self._c.stamp[1 + neighbour])
            agreement.disagree(agreement.plans[-1], self._neighbours[neighbour], theirs)
        agreement.while_waiting(math.inf if status == lib.PH_RUNNING else 0)
        try:
            conclude(status, lambda: int(lib.PH_DONE), self._engine.replay.explain)
        except RankLeft:
            raise
        except Error as error:
            agreement.fail(error, f"on rank {self._rank}: {error}")


_attend = ffi.callback(
    "const char *(void *, int, int64_t)",
    lambda plan, status, neighbour: ffi.from_handle(plan).attend(status, neighbour),
)
