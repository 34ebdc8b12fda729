"""Related articles from Who-Did-What (Onishi et al. 2016), for holders of a Gigaword licence.

The source is the context article, and the target is the question article.
"""

import re
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from gigaword import read_articles
from moses import tokenise
from prepared import TABLE_3, Record, run_script, write_splits

from textmi.errors import TextmiError

MAX_TOKENS = 400
FILE_STEMS = {"train": "train", "valid": "val", "test": "test"}
# The files are not well-formed XML, and the keys spell their names in camel case.
_TAG = re.compile(rb"""<(question|contextart)\w*\s[^>]*?\bid\s*=\s*["']([^"']+)|</mc>""", re.I)


def find_items(root: Path, subset: str, stem: str) -> Path:
    for name in (f"{stem}.xml", f"{stem}_key.xml"):
        for path in sorted(root.rglob(name)) if root.is_dir() else ():
            if path.resolve().parent.name.lower() == subset:
                return path
    raise TextmiError(
        f"{root} holds no {subset.title()}/{stem}.xml or {stem}_key.xml. Check --wdw."
    )


def id_pairs(path: Path) -> Iterator[tuple[str, str]]:
    """Each item's context and question ids. One that is absent is ""."""
    item: dict[bytes, str] = {}
    with path.open("rb") as file:
        for tag in (tag for line in file for tag in _TAG.finditer(line)):
            if tag[1]:
                item[tag[1].lower()] = tag[2].decode("latin-1").strip()
            else:
                yield item.get(b"contextart", ""), item.get(b"question", "")
                item = {}


def prepare(wdw: Path, gigaword: Path, subset: str, cut: bool) -> dict[str, list[Record]]:
    items = {
        # Relaxed has a training file only.
        split: list(id_pairs(find_items(wdw, subset if split == "train" else "strict", stem)))
        for split, stem in FILE_STEMS.items()
    }
    wanted = {name for pairs in items.values() for pair in pairs for name in pair if name}
    texts: dict[str, str | None] = {}
    for name, text in read_articles(gigaword, wanted):
        tokens = tokenise(text, "en", escape=False).split()
        texts[name] = " ".join(tokens[:MAX_TOKENS]) if cut or len(tokens) <= MAX_TOKENS else None
    splits: dict[str, list[Record]] = {split: [] for split in items}
    dropped: Counter[str] = Counter()
    for split, pairs in items.items():
        for context, question in pairs:
            source, target = texts.get(context), texts.get(question)
            if source and target:
                ids = {"source_id": context, "target_id": question}
                splits[split].append({"source": source, "target": target, **ids})
            elif context not in texts or question not in texts:
                dropped["with an article not found"] += 1
            else:
                dropped["too long" if None in (source, target) else "empty"] += 1
    summary = f"{len(wanted - texts.keys()):,} of {len(wanted):,} ids were not found in Gigaword"
    summary += "".join(f"; {count:,} pairs dropped, {why}" for why, count in dropped.items())
    if empty := [split for split in splits if not splits[split]]:
        raise TextmiError(f"No {empty[0]} pairs: {summary}. Check that both folders are whole.")
    print(summary)
    return splits


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--wdw", type=Path, required=True, metavar="FOLDER", help="the release, or its keys")
    add("--gigaword", type=Path, required=True, metavar="FOLDER", help="LDC2011T07")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--subset", choices=["strict", "relaxed"], default="strict", help="of training items")
    add(
        "--long",
        choices=["drop", "cut"],
        default="drop",
        help=f"what to do with an article of over {MAX_TOKENS} tokens (default: drop its pair)",
    )
    arguments = parser.parse_args()
    splits = prepare(arguments.wdw, arguments.gigaword, arguments.subset, arguments.long == "cut")
    write_splits(arguments.out, splits, TABLE_3)


if __name__ == "__main__":
    run_script(main)
