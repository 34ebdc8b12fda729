"""The standard (fairseq) preparation of IWSLT14, German to English."""

import hashlib
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping
from pathlib import Path

from archives import Archive
from moses import tokenise
from prepared import TABLE_4, Record, run_script, write_splits

from textmi.errors import TextmiError
from textmi.progress import progress_bar

TEST_SETS = ("TED.dev2010", "TEDX.dev2012", "TED.tst2010", "TED.tst2011", "TED.tst2012")
TRAINING_FILE = "train.tags.de-en.{}"
MAX_TOKENS = 175
MAX_LENGTH_RATIO = 1.5
VALIDATION_EVERY = 23
Lines = list[tuple[str, str]]
"""Each with its talk."""


def git_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


ARCHIVE = Archive(
    "https://dl.fbaipublicfiles.com/fairseq/data/iwslt14/de-en.tgz",
    "aa8c3f40f8836f1d43701448f94fe7e230082b4c",
    git_hash,
    (TRAINING_FILE.format("??"), "IWSLT14.*.xml"),
)


def training_lines(text: str) -> Lines:
    lines, talk = [], ""
    for line in text.removesuffix("\n").split("\n"):
        if found := re.search(r"<talkid>\s*([^<\s]*)", line):
            talk = f"TED-{found[1]}"
        elif "<url>" not in line and "<keywords>" not in line:
            lines.append((re.sub(r"</?(title|description)>", "", line), talk))
    return lines


def segment_lines(text: str, collection: str) -> Lines:
    """The text between the tags as it stands: the standard preparation undoes no XML escape."""
    lines, talk = [], ""
    for found in re.finditer(r'<doc docid="([^"]*)"|<seg id="\d+">(.*?)</seg>', text):
        if found[1]:
            talk = f"{collection}-{found[1]}"
        else:
            lines.append((found[2].replace("’", "'"), talk))
    return lines


def tokenised_pairs(german: Lines, english: Lines, name: str) -> Iterator[Record]:
    if len(german) != len(english):
        raise TextmiError(
            f"{name} has {len(german):,} German lines and {len(english):,} English ones. "
            f"Fetch {ARCHIVE.url} again."
        )
    pairs = progress_bar(name, "pairs", zip(german, english, strict=True), total=len(german))
    for (source, talk), (target, _) in pairs:
        yield {
            "source": lowercase(tokenise(source, "de", escape=True)),
            "target": lowercase(tokenise(target, "en", escape=True)),
            "group": talk,
        }


def lowercase(text: str) -> str:
    """As Perl does it, which has no special case for a Greek word's last sigma."""
    return text.replace("Σ", "σ").lower()


def is_clean(pair: Record) -> bool:
    shorter, longer = sorted(len(pair[side].split()) for side in ("source", "target"))
    return shorter >= 1 and longer <= min(MAX_TOKENS, MAX_LENGTH_RATIO * shorter)


def prepare(files: Mapping[str, bytes]) -> dict[str, list[Record]]:
    def both_sides(pattern: str) -> Iterator[str]:
        for name in (pattern.format("de"), pattern.format("en")):
            if name not in files:
                raise TextmiError(f"The archive has no {name}. The right one is {ARCHIVE.url}.")
            try:
                yield files[name].decode("utf-8-sig")
            except UnicodeDecodeError:
                raise TextmiError(f"{name} is not UTF-8. Fetch {ARCHIVE.url} again.") from None

    test: list[Record] = []
    for name in TEST_SETS:
        texts = both_sides(f"IWSLT14.{name}.de-en.{{}}.xml")
        german, english = (segment_lines(text, name.partition(".")[0]) for text in texts)
        test += tokenised_pairs(german, english, name)
    if not any(TRAINING_FILE.format(language) in files for language in ("de", "en")):
        print("warning: there are no train.tags files, so only test is written.", file=sys.stderr)
        return {"test": test}
    german, english = map(training_lines, both_sides(TRAINING_FILE))
    clean = list(filter(is_clean, tokenised_pairs(german, english, "train.tags")))
    train = [pair for number, pair in enumerate(clean, 1) if number % VALIDATION_EVERY]
    return {"train": train, "valid": clean[VALIDATION_EVERY - 1 :: VALIDATION_EVERY], "test": test}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    ARCHIVE.add_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    arguments = parser.parse_args()
    write_splits(arguments.out, prepare(ARCHIVE.files(arguments)), TABLE_4)


if __name__ == "__main__":
    run_script(main)
