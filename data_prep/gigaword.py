"""Reading chosen articles out of English Gigaword, a line at a time."""

import gzip
import html
import re
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from textmi.errors import TextmiError
from textmi.progress import progress_bar

FILE_NAME_CHARACTERS = 14  # APW_ENG_20030305.0456 is in apw_eng_200303
_FILE_NAME = re.compile(r"([a-z]{3}_eng_\d{6})(\.gz)?")
_DOCUMENT = re.compile(rb'<DOC\s+id="([^"]+)"')
_BODY = re.compile(r"<TEXT>(.*?)</TEXT>", re.DOTALL)
_ENTITY = re.compile(r"&#?\w+;")


def find_files(root: Path) -> dict[str, Path]:
    """By name, under one root or its disc folders, packed or not."""
    files: dict[str, Path] = {}
    for folder in sorted(root.glob("**/*")) if root.is_dir() else ():
        # Discs are often linked into one folder, and `**` does not follow links.
        linked = folder.is_symlink() and folder.is_dir()
        for path in sorted(folder.rglob("*")) if linked else [folder]:
            if (named := _FILE_NAME.fullmatch(path.name.lower())) and path.is_file():
                files.setdefault(named[1], path)
    if not files:
        raise TextmiError(
            f"{root} holds no Gigaword files, such as data/apw_eng/apw_eng_200303.gz. "
            "Check --gigaword."
        )
    return files


def read_articles(root: Path, ids: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each id that is found, with its text. A file is opened once, and only if it is needed."""
    files = find_files(root)
    by_file = defaultdict(set)
    for wanted in ids:
        by_file[wanted[:FILE_NAME_CHARACTERS].lower()].add(wanted)
    for name in progress_bar("Gigaword", "files", sorted(by_file.keys() & files.keys())):
        try:
            yield from _documents(files[name], by_file[name])
        except (EOFError, OSError, zlib.error) as error:
            raise TextmiError(f"Cannot read {files[name]} ({error}). Copy it again.") from None


def _documents(path: Path, wanted: set[str]) -> Iterator[tuple[str, str]]:
    """Of documents with one id, the first counts."""
    current = None
    lines: list[bytes] = []
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        for line in file:
            if line.startswith(b"<DOC") and (opened := _DOCUMENT.match(line)):
                name = opened[1].decode("latin-1")
                current, lines = name if name in wanted else None, []
            if current:
                lines.append(line)
                if b"</DOC>" in line:
                    yield current, body_text(b"".join(lines).decode(errors="replace"))
                    wanted.remove(current)
                    current = None


def body_text(document: str) -> str:
    """Without the headline and dateline, on one line."""
    body = _BODY.search(document)
    text = re.sub(r"</?P>", " ", body[1] if body else "")
    # Only whole entities: on its own, html.unescape also reads the start of "R&notes" as one.
    return " ".join(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text).split())
