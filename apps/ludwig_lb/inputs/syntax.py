"""The `key value` lines of an input file, and their values by type."""

import contextlib
import difflib
import math
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import TypeVar

from ..config import Triple, Vector
from ..errors import InputError

T = TypeVar("T")
D = TypeVar("D")

NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
WHOLE = re.compile(r"([-+]?[0-9]+)(\.0*)?")
ON = ("yes", "on", "true", "1")
OFF = ("no", "off", "false", "0")
LUDWIG_ON = ("yes", "Yes", "on", "true", "1")  # any other spelling is off to Ludwig
LARGEST = 2**31 - 1
MOST_KEYS = 2000  # Ludwig has about 600
LONGEST_KEY = 200
MOST_MISTAKES = 50  # that one run reports


@dataclass(frozen=True)
class Entry:
    """One line of the file."""

    key: str
    value: str
    line: int
    rest: tuple[str, ...]  # further words


def parse_real(word: str) -> float:
    """The number that the whole of `word` spells."""
    if NUMBER.fullmatch(word) and math.isfinite(value := float(word)):
        return value
    hint = "; the decimal mark is a point" if NUMBER.fullmatch(word.replace(",", ".")) else ""
    raise ValueError(f"{word!r} is not a number{hint}")


def parse_whole(word: str) -> int:
    """The integer that `word` spells. An exponent is refused, as Ludwig reads 1e3 as 1."""
    if not (match := WHOLE.fullmatch(word)):
        raise ValueError(f"{word!r} is not a whole number written in plain digits")
    if len(match[1]) > 20 or abs(int(match[1])) > LARGEST:
        raise ValueError(f"{word} is out of range (the limit is {LARGEST})")
    return int(match[1])


def parse_switch(word: str) -> bool:
    if word.lower() not in ON + OFF:
        raise ValueError(f"{word!r} is neither yes nor no")
    return word.lower() in ON


def parse_list(word: str, count: int, parse: Callable[[str], T]) -> tuple[T, ...]:
    parts = word.split("_")
    if len(parts) != count:
        example = "_".join("123"[:count])
        raise ValueError(f"expected {count} numbers joined like {example}, not {word!r}")
    return tuple(map(parse, parts))


def meaning(word: str) -> tuple[object, ...]:
    """A value in a form in which 0.10 equals 1e-1, and YES equals on."""
    if word.lower() in ON + OFF:
        return (float(word.lower() in ON),)
    return tuple(float(p) if NUMBER.fullmatch(p) else p for p in word.lower().split("_"))


def nearest(word: str, candidates: Collection[str]) -> str | None:
    """The candidate that `word` is most likely a misspelling of."""
    word = word[:LONGEST_KEY]
    lowered = {candidate.lower(): candidate for candidate in candidates}
    matches = difflib.get_close_matches(word.lower(), lowered, n=1, cutoff=0.65)
    return lowered[matches[0]] if matches else None


class Input:
    """The entries of one file. It remembers which were read, and collects warnings.

    A key with a known mistake is set aside: it reads as absent, or as 1 where it is required, so
    that reading the file again finds the next mistake.
    """

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self._entries: dict[str, Entry] = {}
        self._read: set[str] = set()
        self.aliases: dict[str, str] = {}  # the file's own names for keys that errors may name
        self._warnings: list[tuple[int, str]] = []
        self.mistakes: list[tuple[int, InputError]] = []  # each with its line
        self.set_aside: set[str] = set()
        self._required: set[str] = set()
        if "\0" in text:
            raise InputError.of(None, "this is not a text file", name)
        text = re.sub("[\ufeff\u200b\x1a]", "", text).replace("\u2212", "-")
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
            if words := line.partition("#")[0].split():
                self._add(words, number)
            if len(self.mistakes) >= MOST_MISTAKES:
                break

    def _add(self, words: list[str], line: int) -> None:
        key, place = words[0], f"{self.name}:{line}"
        if len(self._entries) >= MOST_KEYS or len(key) > LONGEST_KEY:
            reason = f"an input has at most {MOST_KEYS} keys, of at most {LONGEST_KEY} characters"
            raise InputError.of(None, reason, place)
        if len(words) == 1:
            reason = "no value; each line is a key, a blank and a value"
            self.note(InputError.of(key, reason, place), line)
            return
        entry = Entry(key, words[1], line, tuple(words[2:]))
        first = self._entries.setdefault(key, entry)
        if first is not entry and meaning(first.value) != meaning(entry.value):
            reason = f"is {entry.value} here, but {first.value} on line {first.line}"
            self.note(InputError.of(key, reason, place), line)

    def note(self, error: InputError, line: int | None = None) -> None:
        """Set an error's key aside. It is a mistake, unless it may follow from an earlier one."""
        key = error.key or ""
        entry = self._entries.get(key)
        if line or self.set_aside.isdisjoint(re.findall(r"\w+", error.reason)):
            self.mistakes.append((line or (entry.line if entry else LARGEST), error))
        self.set_aside |= {key, *(name for name, own in self.aliases.items() if own == key)}

    def refusal(self) -> InputError:
        """One error for all the mistakes, in the order of their lines."""
        first, *others = (error for _, error in sorted(self.mistakes, key=lambda pair: pair[0]))
        first.args = ("\n".join(map(str, (first, *others))),)
        return first

    def __contains__(self, key: str) -> bool:
        return key in self._entries and key not in self.set_aside

    def unread(self) -> Iterator[Entry]:
        """The entries that nothing has asked for."""
        done = self._read | self.set_aside
        return (entry for key, entry in self._entries.items() if key not in done)

    def peek(self, key: str) -> str | None:
        """A key's value as written, without counting it as read."""
        return self._entries[key].value if key in self else None

    def error(self, key: str | None, reason: str) -> InputError:
        """An error that names the file, and the key's line if it has one."""
        key = self.aliases.get(key or "", key)
        entry = self._entries.get(key or "")
        return InputError.of(key, reason, f"{self.name}:{entry.line}" if entry else self.name)

    def warn(self, key: str, reason: str) -> None:
        """Warn about a key, if the file has it."""
        if entry := self._entries.get(key):
            self._read.add(key)
            self._warnings.append((entry.line, f"{self.name}:{entry.line}: {key}: {reason}"))

    @property
    def warnings(self) -> list[str]:
        return [text for _, text in sorted(self._warnings)]

    def need(self, *keys: str, because: str = "") -> None:
        """Refuse a file that lacks one of `keys`."""
        for key in keys:
            self._required.add(key)
            if key not in self and key not in self.set_aside:
                reason = f"is required {because}".strip()
                if near := nearest(key, [entry.key for entry in self.unread()]):
                    close = difflib.SequenceMatcher(None, key.lower(), near.lower()).ratio() > 0.74
                    if close and near not in keys:
                        reason += f" (is line {self._entries[near].line} a misspelling?)"
                raise self.error(key, reason)

    def get(self, key: str, parse: Callable[[str], T], default: D) -> T | D:
        """A key's value through `parse`, which raises ValueError for a bad one."""
        if key in self.set_aside and key in self._required:
            for stand_in in ("1", "5040_5040_5040"):  # a size that most things divide
                with contextlib.suppress(ValueError):
                    return parse(stand_in)
        if key not in self:
            return default
        entry = self._entries[key]
        try:
            value = parse(entry.value)
        except ValueError as error:
            raise self.error(key, str(error)) from None
        if entry.rest and key not in self._read:
            # `N_cycles 10 000` and `viscosity 1 / 6` do not mean their first word.
            if re.match(r"[-+*/.]?[0-9]|[*/]$|[eE][-+]?[0-9]", entry.rest[0]):
                whole = " ".join((entry.value, *entry.rest))
                raise self.error(key, f"takes one value with no blanks in it, not {whole!r}")
            self.warn(key, f"the words after {entry.value} are ignored")
        self._read.add(key)
        return value

    def real(self, key: str, default: float = 0.0) -> float:
        return self.get(key, parse_real, default)

    def whole(self, key: str, default: int = 0) -> int:
        return self.get(key, parse_whole, default)

    def interval(self, key: str, default: int = 0) -> int:
        """A number of steps between events; Ludwig takes any number below 1 as never."""
        return max(0, self.whole(key, default))

    def reals(self, key: str, count: int) -> tuple[float, ...]:
        return self.get(key, lambda word: parse_list(word, count, parse_real), (0.0,) * count)

    def vector(self, key: str) -> Vector:
        x, y, z = self.reals(key, 3)
        return x, y, z

    def triple(self, key: str, default: Triple = (0, 0, 0)) -> Triple:
        x, y, z = self.get(key, lambda word: parse_list(word, 3, parse_whole), default)
        return x, y, z

    def switch(self, key: str, ludwig_on: Collection[str] = LUDWIG_ON) -> bool:
        """A switch that is off by default. `ludwig_on` are the spellings that Ludwig obeys."""
        first_time = key not in self._read
        on = self.get(key, parse_switch, False)
        if on and first_time and self.peek(key) not in ludwig_on:
            self.warn(key, f"taken as on, although Ludwig reads {self.peek(key)} as off")
        return on

    def choice(self, key: str, choices: Collection[T], default: D) -> T | D:
        """One of `choices`, in any case.

        A choice that is None is written `none`.
        """
        names = {str(choice).lower(): choice for choice in choices}

        def parse(word: str) -> T:
            if word.lower() in names:
                return names[word.lower()]
            near = nearest(word, names)
            hint = f" (did you mean {near}?)" if near else ""
            raise ValueError(f"unknown value {word!r}{hint}; choose from {', '.join(names)}")

        return self.get(key, parse, default)
