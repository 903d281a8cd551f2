"""Recognising the loader's and CUDA's messages in a pasted error or a job's log."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice

from gpu_env.doctor.messages import table
from gpu_env.doctor.messages.patterns import Haystack, compiled, values_of
from gpu_env.doctor.messages.table import Meaning
from gpu_env.doctor.origin import Origin, read_origin
from gpu_env.model.program import Dependency
from gpu_env.vendors.nvidia import sonames, toolkit_files

_REACH = 400
_LONGEST_QUOTE = 110
_MOST_OVERLAPS = 100

_STATUS = re.compile(
    r"(?:cu(?:init|da\w{0,24})(?:\(0?\))?(?: driver)?(?: library| runtime)?(?: init)?[ :]{1,3}"
    r"(?:err(?:or)?|failed|failure|returned|status)(?: with)?(?: error)?(?: \(?code)?[ :=(]{1,4}"
    r"|returning (?=\d{3} \(cuda_error))"
    r"(\d{2,3}|(?<=init failure: )\d)\b"
)
_LIBRARY = r"(?:lib[\w.+-]{1,80}?\.so(?:\.\d{1,9}){0,4}|[\w-]{1,80}\.(?:dll|DLL))"
_AFTER_A_NAME = re.compile(
    r": (?:cannot|unable to) open shared object| => not found| is not found or cannot be loaded"
    r"|: invalid elf header|: file too short|: wrong elf class|' \(or one of its dependencies\)"
    r"|\.dll(?<=\.dll)(?P<dll>\W{0,2} (?:was not found|not found|is missing|could not be found))"
    r"|, needed by (?=[^\n]{1,300}not found)"
)
_BEFORE_A_NAME = re.compile(
    r"error while loading shared libraries: |unable to load any of |failure finding "
    r"|(?:could not|couldn't|cannot|unable to|failed to) (?:load|open|locate|find|dlopen)"
    r"(?: dynamic| shared| cuda| the)?(?: library| lib| module)?:? |library not found: "
    r"|error loading |make sure that "
    # The loader's reason may be in any language.
    r"|(?:importerror:|oserror:|dlerror:|\.so -) (?=lib[\w.-]{1,80}: )"
)
_ANOTHER_REASON = re.compile(
    r"symbol|version [`']|procedure could not|\.so[.\d]*: cannot open|could not be found"
)
_REST_OF_WORD = re.compile(r"(?<=[a-z])[a-z]{1,12}")
_FAILURE = re.compile(r"error|fail|abort|traceback|incomplete|\bnot\b|exit (code|status):? [1-9]")
_FATAL = re.compile(r"importerror|oserror|error while loading")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[A-Za-z]")
# What mail, chat and browsers do to pasted text. U+FFFD is a no-break space saved in Latin-1.
_PLAIN = str.maketrans(
    dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\ufffd\u2502", " ")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011", "-")
)
_LAST_NAME = re.compile(rf"(?<![\w.-])({_LIBRARY})$")
_FIRST_NAME = re.compile(rf"""[{{'"`]?(?:\S*[/\\])?({_LIBRARY})""")
_ANOTHER_NAME = re.compile(rf" or ({_LIBRARY})")
_BEFORE_A_PROGRAM = re.compile(r"(?:^|: )([^:\n]+)$")
_EXCEPTION = re.compile(r"(?m)^(?:\[rank\d+\]: ?)?(\w{1,40}Error): ([^\n]{0,400})")
_OF_THE_PROGRAM = ("NameError", "UnboundLocalError", "SyntaxError", "IndentationError")
_OF_ITS_INPUT = ("KeyError", "IndexError", "ZeroDivisionError", "FileNotFoundError")
_OF_ANY_CALL = ("TypeError", "ValueError", "AttributeError", "AssertionError")
_ABOUT_GPUS = re.compile(r"cu(da|dnn|blas)|gpu|nv(idia|cc|ml)|driver|device|rocm|hip|opencl|\.so\b")
_NOT_THE_USERS = re.compile(r"-packages|<frozen |(?i:[/\\]lib[/\\]python3)")
_NAMED = re.compile(r"libcu(?:dart|blas|dnn)\.so\.[\d.]{0,12}\d")


@dataclass(frozen=True)
class Message:
    text: str
    """Only the words that were recognised, since the rest of a line may hold secrets."""
    meaning: Meaning
    values: Mapping[str, str] = field(default_factory=dict)
    """What the pattern read: `have`, `need`, `arch` and `name`."""
    shown: str | None = None
    """What a finding quotes, where that is less than `text`."""
    end: int = 0
    """Where the log says it for the last time."""

    @property
    def need(self) -> str | None:
        return self.values.get("need") or self.meaning.need


@dataclass(frozen=True)
class Log:
    messages: tuple[Message, ...] = ()
    """The first of each meaning, in the log's order."""
    missing: tuple[str, ...] = ()
    """The libraries that could not be loaded, but for those that have a message."""
    fatal: frozenset[str] = frozenset()
    """Those of them that stopped the program."""
    programs: tuple[str, ...] = ()
    """Those that the loader refused to start."""
    named: tuple[str, ...] = ()
    """The names in it that tell which CUDA and cuDNN the program uses."""
    harmless: tuple[str, ...] = ()
    is_pythons: bool = False
    origin: Origin = field(default_factory=Origin)
    missing_end: int = 0
    """Where it last says that a library is missing."""
    bug: "Bug | None" = None
    ends_in_failure: bool = False
    """Whether its last lines speak of one."""
    code: int | None = None
    """The job's exit status, where it was watched."""
    used_gpu: bool | None = None
    refused: frozenset[int] = frozenset()
    """The statuses with which the driver, by its own log, refused the job's kernels."""
    choices: frozenset[str] = frozenset()
    """The missing names that it lists with others, of which any one would have done."""
    absent: tuple[str, ...] = ()
    """The headers, link libraries and tools that it lacks, by their paths in a prefix."""

    def request(self, name: str) -> Dependency:
        return Dependency(name, "", "opened" if name in self.choices else "needed")


@dataclass(frozen=True)
class Bug:
    """The exception that ended a Python program, where it has nothing to do with the GPU."""

    name: str
    is_own: bool
    """Whether the user's own code raised it, and not a package that an earlier fault had broken."""


def read_log(text: str) -> Log:
    text = _COLOUR.sub("", text).translate(_PLAIN)
    text = "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
    origin = read_origin(text, Haystack(_lower(text).replace("\n", " ")))
    text, harmless = _without_noise(text)
    low = _lower(text)
    haystack = Haystack(low.replace("\n", " "))
    hits = list(_hits(text, haystack, origin))
    absent = dict(_absent_files(text, haystack))
    hits += [hit for hit in absent.values() if not any(_overlap(hit[0], span) for span, _ in hits)]
    claimed = [span for span, message in hits if not message.meaning.vague]
    lacking: dict[str, bool] = {}
    ends: dict[str, int] = {}
    choices: set[str] = set()
    for names, place, is_fatal in _missing(text, low):
        if any(start <= place < end for start, end in claimed):
            continue
        if len(names) > 1:
            choices.update(names)
        for name in names:
            lacking[name] = lacking.get(name) or is_fatal
            ends[name] = max(place, ends.get(name, 0))
    by_name = {name: _of_library(name, ends[name]) for name in lacking}
    firsts: dict[Meaning, Message] = {}
    in_order = (message for _, message in sorted(hits, key=lambda hit: hit[0]))
    for message in (*filter(None, by_name.values()), *in_order):
        first = firsts.get(message.meaning, message)
        fullest = message if message.values and not first.values else first
        firsts[message.meaning] = replace(fullest, end=max(first.end, message.end))
    starts = _before_each(": error while loading shared libraries", text, low)
    programs = filter(None, (_BEFORE_A_PROGRAM.search(before) for before, _ in starts))
    last_known = max([*ends.values(), *(message.end for message in firsts.values())], default=0)
    return Log(
        messages=tuple(firsts.values()),
        missing=tuple(name for name, message in by_name.items() if not message),
        fatal=frozenset(name for name, is_fatal in lacking.items() if is_fatal),
        programs=tuple(dict.fromkeys(program[1].strip() for program in programs)),
        named=tuple(dict.fromkeys(_NAMED.findall(text))),
        harmless=harmless,
        choices=frozenset(choices),
        absent=tuple(absent),
        is_pythons=any(sign in low for sign in ("runtimeerror", "site-packages", "traceback (")),
        origin=origin,
        missing_end=max(ends.values(), default=0),
        bug=_bug(text, last_known),
        ends_in_failure=bool(_FAILURE.search(low[-_REACH:].rpartition("\n")[2])),
    )


def _bug(text: str, after: int) -> Bug | None:
    for last in deque(_EXCEPTION.finditer(text, after), maxlen=1):
        if last[1] in _OF_THE_PROGRAM:
            is_plain = True
        else:
            is_plain = last[1] in _OF_ITS_INPUT + _OF_ANY_CALL
            is_plain &= not last[2].startswith("module ")  # A package of another release.
            is_plain &= not _ABOUT_GPUS.search(last[2].lower())
        frames = text[max(last.start() - _REACH, 0) : last.start()].split('File "')
        is_own = len(frames) > 1 and not _NOT_THE_USERS.search(frames[-1])
        if is_plain and (is_own or last[1] not in _OF_ANY_CALL):
            return Bug(last[1], is_own)
    return None


def _lower(text: str) -> str:
    # str.lower() can change a text's length, and we cut the original where this copy matches.
    return text.encode("ascii", "replace").lower().decode()


def _without_noise(text: str) -> tuple[str, tuple[str, ...]]:
    """A harmless line is blanked whole, but for the far parts of one that is very long."""
    haystack = Haystack(_lower(text))
    spans = []
    quotes: dict[table.Row, str] = {}
    for row in table.rows():
        for hit in () if row.meaning.causes else haystack.matches(row.pattern):
            quotes.setdefault(row, _quote(text, hit))
            start, end = max(hit.start() - _REACH, 0), hit.end() + _REACH
            line_end = text.find("\n", hit.end(), end)
            spans.append(
                (
                    max(text.rfind("\n", start, hit.start()), start),
                    end if line_end < 0 else line_end,
                )
            )
    kept, position = [], 0
    for start, end in sorted(spans):
        kept += [text[position:start], " " * (min(end, len(text)) - max(start, position))]
        position = max(position, end)
    return "".join([*kept, text[position:]]), tuple(quotes.values())


def _hits(
    text: str, haystack: Haystack, origin: Origin
) -> Iterator[tuple[tuple[int, int], Message]]:
    """The first match of each row in words that no earlier row has taken."""
    taken: list[tuple[int, int]] = []
    for row in table.rows():
        where = row.meaning.where
        if not row.meaning.causes or (where and not any(map(origin.shows, where))):
            continue
        matches = haystack.matches(row.pattern)
        own = list(islice(matches, _MOST_OVERLAPS))
        free = [h for h in own if not any(_overlap(h.span(), span) for span in taken)]
        if free:
            hit, [last] = free[0], deque(matches, maxlen=1) or free[-1:]
            message = Message(_quote(text, hit), row.meaning, values_of(hit), end=last.end())
            yield hit.span(), message
        taken += [hit.span() for hit in own]
    unseen = {code: row.meaning for row in table.rows() for code in row.meaning.codes}
    for hit in _STATUS.finditer(haystack.text):
        if meaning := unseen.pop(int(hit[1]), None):
            yield hit.span(), Message(_quote(text, hit), meaning, end=hit.end())


def _overlap(first: tuple[int, int], second: tuple[int, int]) -> bool:
    return first[0] < second[1] and second[0] < first[1]


def _absent_files(
    text: str, haystack: Haystack
) -> Iterator[tuple[str, tuple[tuple[int, int], Message]]]:
    for row in table.rows("files"):
        for hit in haystack.matches(row.pattern):
            path = row.meaning.path.format(name=text[hit.start("name") : hit.end("name")])
            if toolkit_files.holders(path):
                yield path, (hit.span(), Message(_quote(text, hit), row.meaning, end=hit.end()))


def _quote(text: str, hit: re.Match[str]) -> str:
    gaps = sorted(hit.span(k) for k, v in hit.groupdict().items() if v and k.startswith("gap"))
    word = _REST_OF_WORD.match(text, hit.end())
    edges = [hit.start(), *(edge for gap in gaps for edge in gap), (word or hit).end()]
    parts = (text[start:end].strip() for start, end in zip(edges[::2], edges[1::2], strict=True))
    words = " ... ".join(parts).replace("\n", " ")
    return words if len(words) <= _LONGEST_QUOTE else f"{words[: _LONGEST_QUOTE - 3]}..."


def _of_library(name: str, end: int = 0) -> Message | None:
    rows = (row for row in table.rows("libraries") if compiled(row.pattern).fullmatch(name.lower()))
    return next((Message(name, row.meaning, {"name": name}, end=end) for row in rows), None)


def _before_each(
    pattern: str | re.Pattern[str], text: str, low: str
) -> Iterator[tuple[str, re.Match[str]]]:
    """What precedes each match on its line. No part of the text is given twice."""
    start = 0
    for hit in re.finditer(pattern, low):
        yield text[max(hit.start() - _REACH, start) : hit.start()].rpartition("\n")[2], hit
        start = hit.end()


def _missing(text: str, low: str) -> Iterator[tuple[list[str], int, bool]]:
    """Each library's names, its place, and whether the program stopped there."""
    for hit in _BEFORE_A_NAME.finditer(low):
        if not (found := _FIRST_NAME.match(text, hit.end(), hit.end() + _REACH)):
            continue
        name, rest = found[1], low[found.end() : found.end() + _REACH].partition("\n")[0]
        if _ANOTHER_REASON.search(rest):
            continue
        if hit[0].endswith("any of ") and (library := sonames.parse(name)):
            yield [library.plain], hit.end(), True  # cuDNN lists one library under several names.
        elif sonames.parse(name) or _of_library(name) or "shared libraries" in hit[0]:
            names, limit = [name], found.end() + _REACH
            while found := _ANOTHER_NAME.match(text, found.end(), limit):
                names.append(found[1])
            yield names, hit.end(), True
    for before, hit in _before_each(_AFTER_A_NAME, text, low):
        for name in _LAST_NAME.findall(f"{before}.dll" if hit["dll"] else before):
            yield [name], hit.start() - 1, bool(_FATAL.search(before.lower()))
