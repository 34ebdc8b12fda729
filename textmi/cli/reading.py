"""The flags that say how to read a corpus."""

from argparse import ArgumentParser

CORPUS_HELP = (
    "two line-aligned files (source, then target), a table or its shards (.tsv, .csv, .jsonl, "
    ".json, .parquet, .xlsx, .tmx, .xliff, .xml, .zip; - for standard input), a folder, or hf:NAME"
)


def add_corpus(parser: ArgumentParser, *, optional: bool = False, split: bool = True) -> None:
    parser.add_argument(
        "corpus", metavar="CORPUS", nargs="*" if optional else "+", help=CORPUS_HELP
    )
    add = parser.add_argument_group("reading a corpus").add_argument
    add(
        "--source-column",
        action="append",
        metavar="COLUMN",
        help="a name, a dotted path, or a position from 1; repeat it to join columns",
    )
    add("--target-column", metavar="COLUMN", help="a name, a dotted path, or a position from 1")
    add(
        "--group",
        metavar="COLUMN",
        help="pairs that belong together (default: `group`, if any); `none` turns grouping off",
    )
    add("--header", action="store_true", help="the table's first row names its columns")
    add("--encoding", action="append", help="of all the files, or one for each (default: utf-8)")
    add("--delimiter", help="between a table's cells, where that is not evident")
    add("--format", help="the file ending to assume, such as tsv, csv or jsonl.gz")
    add("--skip-bad-rows", action="store_true", help="count unreadable rows instead of stopping")
    add("--hf-config", metavar="NAME", help="the configuration of an hf:NAME dataset")
    add(
        "--given-column",
        metavar="COLUMN",
        help="a third text Z, for I(X;Y|Z); of three aligned files, its position",
    )
    add(
        "--context",
        type=int,
        metavar="N",
        help="measure what the targets of the N rows before add to a row's source",
    )
    if split:
        add("--split", help="which one, of a corpus that has splits")
