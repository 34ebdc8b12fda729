"""Peak memory and time of reading 100,000 and a million pairs in each format.

Each reading is a process of its own, which holds no row. `vocabulary` learns subwords from as many
characters as ten times the pairs, in lines of 5,000 without a space.
"""

import multiprocessing
import random
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from textmi.errors import TextmiError
from textmi.io.opening import open_reader
from textmi.io.options import ReadOptions

SIZES = (100_000, 1_000_000)


def pairs(count: int) -> Iterator[tuple[str, str]]:
    for number in range(count):
        yield f"Das ist der Satz Nummer {number} in dieser Datei.", f"This is sentence {number}."


def text_file(ending: str, unit: str, start: str = "", end: str = "") -> Callable[..., list[Path]]:
    def make(folder: Path, count: int) -> list[Path]:
        from textmi.io.writing import output_streams  # Arrow's memory is not the reader's

        with output_streams([path := folder / f"pairs.{ending}"]) as (out,):
            out.write(start.encode())
            for pair in pairs(count):
                out.write(unit.format(*pair).encode())
            out.write(end.encode())
        return [path]

    return make


def table(ending: str, shards: int = 1) -> Callable[..., list[Path]]:
    def make(folder: Path, count: int) -> list[Path]:
        from textmi.io.writing import write_table

        paths = [folder / f"part-{number}.{ending}" for number in range(shards)]
        for path in paths:
            rows = ({"source": s, "target": t} for s, t in pairs(count // shards))
            write_table(path, {"source": str, "target": str}, rows)
        return paths

    return make


def workbook(folder: Path, count: int) -> list[Path]:
    import openpyxl

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for pair in pairs(count):
        sheet.append(pair)
    book.save(folder / "pairs.xlsx")
    return [folder / "pairs.xlsx"]


_TMX_UNIT = (
    '<tu><tuv xml:lang="de"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>\n'
)
_XLIFF_SIDES = "<source>{}</source><target>{}</target>"
_CHAT = (
    '{{"messages": [{{"role": "user", "content": "{}"}}, {{"role": "gpt", "content": "{}"}}]}}\n'
)
_WMT_UNIT = '<doc id="d"><src><seg id="1">{}</seg></src><ref><seg id="1">{}</seg></ref></doc>\n'
_SGM = text_file("sgm", "<seg>{}</seg>\n", '<doc docid="d">\n', "</doc>\n")
CASES = {
    "tmx": text_file("tmx", _TMX_UNIT, "<tmx><body>", "</body></tmx>"),
    "xliff-1.2": text_file(
        "xlf", f"<trans-unit>{_XLIFF_SIDES}</trans-unit>\n", "<xliff>", "</xliff>"
    ),
    "xliff-2": text_file(
        "xlf", f"<unit><segment>{_XLIFF_SIDES}</segment></unit>\n", "<xliff>", "</xliff>"
    ),
    "wmt-xml": text_file("xml", _WMT_UNIT, "<dataset>", "</dataset>"),
    "sgm": lambda folder, count: _SGM(folder, count) * 2,
    "json-array": table("json"),
    "chat": text_file("jsonl", _CHAT),
    "bars": text_file("txt", "{} ||| {}\n"),
    "parquet-shards": table("parquet", shards=10),
    "zst": table("tsv.zst"),
    "zip": table("tsv.zip"),
    "xlsx": workbook,
}


def measured(work: Callable[[Any], int], given: Any) -> dict[str, Any]:
    started = time.process_time()
    try:
        result: int | str = work(given)
    except TextmiError:
        result = "refused"
    # Not getrusage, whose peak a new process inherits from the one that started it.
    peak_kib = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    seconds = round(time.process_time() - started, 1)
    return {"read": result, "peak_mib": int(peak_kib) >> 10, "cpu_seconds": seconds}


def read(paths: list[Path]) -> int:
    return sum(not row.skipped for row in open_reader(paths, ReadOptions()))


def learn(count: int) -> int:
    from textmi.data.vocabularies import Subwords

    letters = [chr(0x4E00 + rank) for rank in range(3000)]
    weights, rng = [1 / rank for rank in range(1, 3001)], random.Random(0)
    Subwords.learn(
        ("".join(rng.choices(letters, weights, k=5000)) for _ in range(count // 500)), 4000
    )
    return count * 10


def main() -> None:
    from common import parser_for, show  # imports torch, which the measured processes must not

    arguments = parser_for(__doc__, [*CASES, "vocabulary"]).parse_args()
    rows = []
    for case in arguments.cases or [*CASES, "vocabulary"]:
        for count in SIZES:
            with (
                tempfile.TemporaryDirectory() as folder,
                multiprocessing.get_context("spawn").Pool(1) as pool,
            ):
                job = (read, CASES[case](Path(folder), count)) if case in CASES else (learn, count)
                rows.append({"case": case, "pairs": count} | pool.apply(measured, job))
    show(rows, arguments.json)


if __name__ == "__main__":
    main()
