"""Measures whatever the results file lacks, and then writes the docs' figures from that file.

Stop it at any time: it goes on where it was.
"""

import sys
from pathlib import Path

from benchmarks import results, tables
from benchmarks.catalogue import CATALOGUE
from benchmarks.common import parser_for
from textmi.training.devices import choose_device, is_accelerator


def main() -> None:
    parser = parser_for(__doc__, CATALOGUE)
    parser.add_argument("--again", action="store_true", help="first drop their stored results")
    parser.add_argument("--results", type=Path, default=results.RESULTS, metavar="FILE")
    arguments = parser.parse_args()
    has_gpu = is_accelerator(choose_device(None))
    names = arguments.cases or [name for name, m in CATALOGUE.items() if has_gpu or not m.on_gpu]
    if arguments.again:
        results.store(arguments.results, {}, dropped=names)
    for name in names:
        if name in results.missing(results.read(arguments.results)):
            print(f"{name}: {CATALOGUE[name].command}", file=sys.stderr)
            found = results.measure(CATALOGUE[name], arguments.data)
            results.store(arguments.results, {name: found}, dropped=[])
    if arguments.results == results.RESULTS:
        stored = results.read(results.RESULTS)
        for page in tables.PAGES:
            page.write_text(tables.filled(page, stored), encoding="utf-8")


if __name__ == "__main__":
    main()
