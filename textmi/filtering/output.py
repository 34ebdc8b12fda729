"""Writing the kept rows as they were read, and the removed ones with their scores."""

from collections.abc import Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from textmi.corpus.rows import Corpus
from textmi.corpus.writing import JsonLine, OutputRow, spreadsheet_cell, tsv_line, write_table
from textmi.filtering.decision import REASONS, Decision
from textmi.notice import Notice

ADDED_COLUMNS: dict[str, type | None] = {"index": int, "pmi_bits": float, "reason": str}


class RowWriter:
    """Made before any training, so that a row which a file cannot hold is refused at once."""

    def __init__(self, corpus: Corpus, kept: Path, removed: Path | None) -> None:
        self._corpus, self._kept, self._removed = corpus, kept, removed
        self._columns: dict[str, type | None] = {}
        self.notices: list[Notice] = []
        by_suffix = {path.suffix.lower(): path for path in (kept, removed) if path}
        formulas = 0
        for row in corpus:
            self._columns |= dict.fromkeys(self._named(row.fields))
            if ".tsv" in by_suffix:
                tsv_line(row.fields.values(), by_suffix[".tsv"], row.line)
            if ".csv" in by_suffix:
                texts = (value for value in row.fields.values() if isinstance(value, str))
                formulas += sum(spreadsheet_cell(text) != text for text in texts)
        if formulas:
            message = (
                f"{formulas:,} cells start as a formula does, so in the CSV they get a leading "
                "apostrophe. To keep them exactly, write .jsonl, .tsv or .parquet."
            )
            self.notices.append(Notice("formula_cells", message))

    def write(self, decision: Decision) -> None:
        if self._removed:
            # The user's own columns keep their names.
            added = {self._free_name(name): kind for name, kind in ADDED_COLUMNS.items()}
            write_table(self._removed, self._columns | added, self._removed_rows(decision, added))
        rows: Iterator[OutputRow] = (
            JsonLine(row.fields, row.json_line) if row.json_line else self._named(row.fields)
            for row in compress(self._corpus, decision.kept)
        )
        write_table(self._kept, self._columns, rows, header=not self._corpus.unnamed_columns)

    def _removed_rows(self, decision: Decision, added: Mapping[str, Any]) -> Iterator[OutputRow]:
        for index, row in compress(enumerate(self._corpus), ~decision.kept):
            bits = float(decision.pmi_bits[index])
            values = (index, None if np.isnan(bits) else bits, REASONS[decision.reasons[index]])
            yield self._named(row.fields) | dict(zip(added, values, strict=True))

    def _named(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        names = self._corpus.unnamed_columns
        return {names.get(name, name): value for name, value in fields.items()}

    def _free_name(self, name: str) -> str:
        return self._free_name(f"textmi_{name}") if name in self._columns else name
