"""Related articles from Reuters-21578 (David Lewis; for research only), paired as in Who-Did-What.

February to April 1987 is for training, June for validation and October for the test.
"""

import hashlib
import html
import re
from argparse import ArgumentParser
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from pathlib import Path

from archives import Archive
from moses import tokenise
from pairing import Article, Collection, related_pairs
from prepared import TABLE_3, Record, run_script, write_splits
from scipy.cluster.hierarchy import DisjointSet

from textmi.errors import TextmiError
from textmi.io.files import write_bytes

ARCHIVE = Archive(
    "https://kdd.ics.uci.edu/databases/reuters21578/reuters21578.tar.gz",
    "3bae43c9b14e387f76a61b6d82bf98a4fb5d3ef99ef7e7075ff2ccbcf59f9d30",
    lambda content: hashlib.sha256(content).hexdigest(),
    ("reut2-*.sgm",),
)
FIRST_DAYS = (date(1987, 6, 1), date(1987, 10, 1))
"""Of the validation and the test split."""
LARGER_TEST_FIRST_DAYS = (date(1987, 4, 8), date(1987, 4, 14))
MAX_WORDS = 400
TABLE_NUMBER_SHARE = 0.2
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_DAY = re.compile(rf"<DATE>\s*(\d\d?)-({'|'.join(MONTHS)})-(\d{{4}})")  # many times are broken
_SIGN_OFF = re.compile(r"\s*(\breuter\b\W*)?$", re.IGNORECASE)


def read_articles(files: Mapping[str, bytes]) -> Iterator[Article]:
    """Each distinct body once, at its first appearance. Long ones are cut, and tables left out."""
    seen = set()
    for name in sorted(files):
        for record in files[name].decode("latin-1").split("</REUTERS>"):
            number, day = re.search(r'NEWID="(\d+)"', record), _DAY.search(record)
            body = re.search(r"<BODY>(.*?)</BODY>", record, re.DOTALL)
            if not (number and day and body):
                continue
            text = _SIGN_OFF.sub("", " ".join(html.unescape(body[1]).replace("\x7f", "").split()))
            words = text.split()
            numbers = sum(word[0].isdigit() for word in words)
            is_table = numbers >= TABLE_NUMBER_SHARE * len(words) or "vs" in words[:20]
            if not is_table and text not in seen:
                seen.add(text)
                month = MONTHS.index(day[2]) + 1
                yield Article(
                    number[1], date(int(day[3]), month, int(day[1])), " ".join(words[:MAX_WORDS])
                )


def as_records(pairs: Sequence[tuple[Article, Article]]) -> list[Record]:
    """Pairs that share an article are not independent, so they form a group."""
    stories = DisjointSet(article.id for pair in pairs for article in pair)
    for hit, query in pairs:
        stories.merge(hit.id, query.id)
    return [
        {
            "source": tokenise(hit.text, "en", escape=False),
            "target": tokenise(query.text, "en", escape=False),
            "group": min(stories.subset(query.id)),
            "source_id": hit.id,
            "target_id": query.id,
            "date": query.day.isoformat(),
        }
        for hit, query in pairs
    ]


def prepare(articles: Sequence[Article], first_days: Sequence[date]) -> dict[str, list[Record]]:
    collection = Collection(articles)
    splits = {}
    for place, split in enumerate(("train", "valid", "test")):
        # Articles are split before they are paired, so none can be in two splits.
        inside = [article for article in articles if bisect_right(first_days, article.day) == place]
        if not inside:
            raise TextmiError(
                f"The archive has no {split} articles. The right one is {ARCHIVE.url}."
            )
        splits[split] = as_records(list(related_pairs(inside, collection)))
    return splits


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    ARCHIVE.add_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--larger-test",
        action="store_true",
        help="validate on 8 to 13 April, and test on all later",
    )
    parser.add_argument(
        "--unpaired",
        type=int,
        metavar="N",
        help="also write unpaired.txt, for --extra-targets: the last N articles of the training "
        "period that are no pair's target",
    )
    arguments = parser.parse_args()
    if arguments.unpaired is not None and arguments.unpaired < 1:
        parser.error("--unpaired must be at least 1")
    first_days = LARGER_TEST_FIRST_DAYS if arguments.larger_test else FIRST_DAYS
    articles = list(read_articles(ARCHIVE.files(arguments)))
    splits = prepare(articles, first_days)
    write_splits(arguments.out, splits, TABLE_3)
    if arguments.unpaired:
        targets = {record["target_id"] for record in splits["train"]}
        left = [each for each in articles if each.day < first_days[0] and each.id not in targets]
        texts = [tokenise(each.text, "en", escape=False) for each in left[-arguments.unpaired :]]
        write_bytes(arguments.out / "unpaired.txt", "\n".join([*texts, ""]).encode())
        print(f"{arguments.out}: {len(texts):,} of {len(left):,} unpaired articles")


if __name__ == "__main__":
    run_script(main)
