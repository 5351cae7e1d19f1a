"""The syntax of an input file: keyword lines with their options and data, through any included files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from hmx_material.errors import InputError
from hmx_material.fem.meshes.formats.abaqus.keywords import HARMLESS, OPTIONS

MAX_DEPTH = 10  # of included files
MAX_FILES = 100_000
MAX_BYTES = 2**32  # of all files together, each as often as it is included

_COMMENT = re.compile(r"^[ \t]*\*\*.*\n?", re.MULTILINE)
_INCLUDE = re.compile(r"^[ \t]*\*[ \t]*include[ \t]*(?:,\s*)?(.*)\n?", re.MULTILINE | re.IGNORECASE)
_KEYWORD_MARK = re.compile(r"^[ \t]*\*", re.MULTILINE)
_FIELD = re.compile(r'(?:"[^"]*"|[^,"])*')
_FLAGS = "generate|internal|unsorted"
# A keyword line that ends in a comma goes on, unless the next is plainly data: writers leave stray commas.
_CONTINUED = re.compile(
    rf"(?:[^\n]*,[ \t]*\n(?=[ \t]*(?:[a-z][a-z ]*=|(?:{_FLAGS})[ \t]*[,\n])))*[^\n]*", re.IGNORECASE
)


def fields(line: str) -> list[str]:
    """Split at the commas that are not in quotes. Empty fields at the end are dropped."""
    line = line.rstrip(", \t")
    if '"' not in line:
        return [word.strip() for word in line.split(",")]
    words = []
    position = 0
    while position <= len(line):
        match = _FIELD.match(line, position)
        assert match is not None
        words.append(match[0].strip())
        position = match.end() + 1
    return words


def unquoted(word: str) -> str:
    """A name as Abaqus compares it."""
    return word.replace('"', "").strip().lower()


@dataclass(frozen=True)
class Card:
    """A keyword, in lower case and without spaces; its options, likewise; and its data lines."""

    keyword: str
    options: dict[str, str]
    data: str
    title: str  # the keyword as written, for messages

    def __getitem__(self, option: str) -> str:
        if not self.get(option):
            raise InputError(f"a {self.title} lacks its {option.upper()}")
        return self.get(option)

    def get(self, option: str, default: str = "") -> str:
        """An option's value, as a name."""
        return unquoted(self.options.get(option, default))

    def rows(self) -> list[list[str]]:
        """The fields of each data line that is not blank."""
        return [fields(line) for line in self.data.splitlines() if line.strip()]

    def refusal(self, what: str) -> InputError:
        """The error for something about the card that is not supported."""
        return InputError(f"its {self.title} has {what}, which is not supported")


def _options(words: list[str]) -> dict[str, str]:
    pairs = (word.partition("=") for word in words if word)
    return {"".join(key.lower().split()): value.strip() for key, _, value in pairs}


class _Files:
    """Reads a file with all that it includes, within the limits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._count = 0
        self._size = 0

    def _find(self, name: str, folder: Path) -> Path:
        """Beside the including file or, as Abaqus has it, beside the first."""
        relative = Path(name.strip('"').replace("\\", "/"))
        for path in (folder / relative, self._folder / relative):
            if path.is_file():
                return path
        raise InputError(f"the included file {folder / relative} does not exist")

    def _included(self, match: re.Match[str], folder: Path, depth: int) -> str:
        options = _options(fields(match[1]))
        if options.keys() != {"input"}:
            raise InputError(f"an *INCLUDE takes an INPUT and nothing else, not '{match[1].strip()}'")
        return self.named(options["input"], folder, depth + 1)

    def named(self, name: str, folder: Path, depth: int = 0) -> str:
        path = self._find(name, folder)
        self._count += 1
        self._size += path.stat().st_size
        if depth > MAX_DEPTH:
            raise InputError(f"its files include each other over {MAX_DEPTH} deep, as {path.name} may itself")
        if self._size > MAX_BYTES or self._count > MAX_FILES:
            raise InputError(f"with its included files it is over {MAX_BYTES >> 30} GiB or {MAX_FILES} files")
        text = _COMMENT.sub("", path.read_text(encoding="utf-8-sig", errors="replace") + "\n")
        if "\0" in text[:4096]:
            raise InputError(f"{path.name} is not UTF-8 text")
        return _INCLUDE.sub(lambda match: self._included(match, path.parent, depth), text)


def read_cards(path: Path) -> Iterator[Card]:
    """Those that can change the body. A keyword or option that is not known is an error."""
    files = _Files(path.parent)
    preamble, *texts = _KEYWORD_MARK.split(files.named(path.name, path.parent))
    if re.search(r"^[ \t]*\d+[ \t]*,", preamble, re.MULTILINE):
        raise InputError("it has data lines before its first keyword")
    for text in texts:
        heading = _CONTINUED.match(text)
        assert heading is not None
        written, *words = fields(heading[0].replace("\n", " "))
        card = Card("".join(written.lower().split()), _options(words), text[heading.end() :], f"*{written.upper()}")
        if card.keyword in HARMLESS:
            continue
        if card.keyword not in OPTIONS:
            raise InputError(
                f"it uses {card.title}, which is not read and could change the body. Export a plain mesh whose parts "
                "are merged, or remove the keyword"
            )
        for option in card.options.keys() - OPTIONS[card.keyword]:
            raise card.refusal(f"the option {option.upper()}")
        if "input" in card.options:
            card = Card(card.keyword, card.options, files.named(card.options["input"], path.parent, 1), card.title)
        yield card
