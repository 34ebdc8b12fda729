"""Generating from q(X|Y), with BLEU and chrF where there are targets to judge it by."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from textmi.display import Block, Shown, printable
from textmi.errors import Notice, TextmiError
from textmi.estimate.columns import ColumnsRead
from textmi.io.files import write_bytes
from textmi.io.rows import in_chunks
from textmi.jobs.inputs import open_texts, reading_for
from textmi.jobs.options import TranslateOptions
from textmi.models.family import Model
from textmi.progress import progress_bar
from textmi.runs.outputs import check_output
from textmi.runs.stored import StoredRun
from textmi.scorer import Translator

SHOWN_TRANSLATIONS = 10


@dataclass(frozen=True, repr=False)
class Translated(Shown):
    translations: list[str]
    """One for each source. Blank where it was empty or over the length limit."""
    not_translated: int
    warnings: tuple[Notice, ...]
    out: Path | None
    columns: ColumnsRead | None
    bleu: float | None = None
    bleu_signature: str | None = None
    chrf: float | None = None
    chrf_signature: str | None = None

    @property
    def sources(self) -> int:
        return len(self.translations)

    def to_dict(self) -> dict[str, Any]:
        keys = ["sources", "not_translated"]
        keys += [] if self.bleu is None else ["bleu", "bleu_signature", "chrf", "chrf_signature"]
        keys += [] if self.out else ["translations"]
        columns = asdict(self.columns) if self.columns else None
        return {key: getattr(self, key) for key in keys} | {"columns": columns}

    @property
    def summary(self) -> str:
        if self.bleu is None:
            lines = [f"Translated {self.sources - self.not_translated:,} sources."]
        else:
            lines = [
                f"BLEU {self.bleu:.2f}  {self.bleu_signature}",
                f"chrF {self.chrf:.2f}  {self.chrf_signature}",
            ]
        if self.columns:
            lines.append(f"Columns  {self.columns}")
        return "\n".join(lines)

    def _blocks(self) -> list[Block]:
        first = [printable(line) for line in self.translations[:SHOWN_TRANSLATIONS]]
        shown = [*first, *["…"] * (self.sources > len(first))]
        return [*([] if self.out else ["\n".join(shown)]), self.summary]


def translate(model: Model, options: TranslateOptions) -> Translated:
    reader = open_texts(options.sources, reading_for(model, options), options.split)
    out = None if options.out is None else Path(options.out)
    translator = model.trainings[0].models if isinstance(model, StoredRun) else None
    if not (isinstance(model, StoredRun) and isinstance(translator, Translator)):
        raise TextmiError(f"{model.name} can score text but not write it. Use a run of text pairs.")
    if out:
        check_output(out, [*reader.paths, *model.files], options.overwrite)
    rows = list(reader)
    model.check_given(any(row.given is not None for row in rows))
    found = [
        line
        for chunk in in_chunks(progress_bar("translating", "sources", rows))
        for line in translator.translate([row.example for row in chunk], options.beam)
    ]
    lines = [line or "" for line in found]
    notices = list(reader.notices)
    if skipped := found.count(None):
        message = f"{skipped:,} sources are empty or over the length limit; their lines are blank."
        notices.append(Notice("not_translated", message))
    judged = [(line, row.target) for line, row in zip(lines, rows, strict=True) if row.target]
    metrics = _metrics(*map(list, zip(*judged, strict=True))) if judged else {}
    if out:
        write_bytes(out, "".join(f"{line}\n" for line in lines).encode())
    columns = ColumnsRead.of(reader.options.columns_read)
    return Translated(lines, skipped, tuple(notices), out, columns, **metrics)


def _metrics(hypotheses: list[str], references: list[str]) -> dict[str, Any]:
    from sacrebleu.metrics import BLEU, CHRF

    result: dict[str, Any] = {}
    for name, metric in (("bleu", BLEU(force=True)), ("chrf", CHRF())):
        result[name] = metric.corpus_score(hypotheses, [references]).score
        result[f"{name}_signature"] = str(metric.get_signature())
    return result
