"""What scoring gives a caller: the estimate, and each pair's scores to join, read or plot."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from textmi.display import Block, Grid, Shown, interval, printable
from textmi.errors import Notice, TextmiError
from textmi.estimate.bounds import BOUND_KEYS, Contrastive
from textmi.estimate.breakdown import Labels
from textmi.estimate.result import Estimate, breakdown
from textmi.estimate.scores import explained_share, per_pair_batches
from textmi.estimate.top_words import Gain
from textmi.estimate.words import UNSUPPORTED, WORD_COLUMNS, Word
from textmi.io.frames import FrameLabels, data_frame
from textmi.io.own_columns import POSITION, users_columns
from textmi.report.plots import SCORE_NAMES, scores_figure
from textmi.report.shading import ShadedPairs, ShownPair, extreme_rows

if TYPE_CHECKING:
    import pandas
    from matplotlib.figure import Figure

TEXT_COLUMNS = ["source", "given"]
SHOWN_EXTREMES = 3


def _array(name: str) -> Any:
    return cached_property(lambda self: self._table[name].to_numpy().copy())


def _cells(name: str) -> Any:
    """None where it was not asked for."""
    return cached_property(
        lambda self: self._table[name].to_pylist() if name in self._table.column_names else None
    )


def _bound(name: str) -> Any:
    return property(lambda self: self._bounds.get(name))


@dataclass(frozen=True, repr=False, kw_only=True)
class Scores(Shown):
    """The arrays have one entry for each input pair, in order, with NaN for a skipped one."""

    estimate: Estimate
    top_words: list[Gain] | None = None
    by: dict[str, Estimate] | None = None
    contrastive: Contrastive | None = None
    sampled_from: int | None = None
    """If only a sample was scored, the number of pairs that it was drawn from."""
    _table: pa.Table
    _labels: FrameLabels
    _bounds: dict[str, Any] = field(default_factory=dict)
    _by_labels: Labels | None = None
    _texts: pa.Table | None = None
    """Each row's `TEXT_COLUMNS`, where the table has its words."""
    _own_columns: pa.Table | None = None
    """Of a run's held-out rows, since its caller may no longer have them."""

    h_x_bits, h_x_given_y_bits = _array("h_x_bits"), _array("h_x_given_y_bits")
    words, word_bits, word_h_x_bits, word_h_x_given_y_bits = map(_cells, WORD_COLUMNS)
    predicted = _cells("predicted")
    h_x_bound95_bits, h_x_given_y_bound95_bits, bounds_vacuous = map(_bound, BOUND_KEYS)

    @cached_property
    def pmi_bits(self) -> NDArray[np.float64]:
        return self.h_x_bits - self.h_x_given_y_bits

    @cached_property
    def explained_share(self) -> NDArray[np.float64]:
        return explained_share(self.h_x_bits, self.h_x_given_y_bits)

    @cached_property
    def unsupported_bits(self) -> NDArray[np.float64] | None:
        """None unless words were asked for."""
        has_words = UNSUPPORTED in self._table.column_names
        return self._table[UNSUPPORTED].to_numpy().copy() if has_words else None

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        result = self.estimate.to_dict() | self._bounds
        if self.sampled_from:
            result["sampled_from"] = self.sampled_from
        if self.contrastive:
            result["contrastive"] = dict(vars(self.contrastive))
        if self.top_words is not None:
            result["top_words"] = [gain._asdict() for gain in self.top_words]
        if self.by:
            result["by"] = {label: part.to_dict() for label, part in self.by.items()}
        return result

    def to_pandas(self, per: Literal["pair", "word"] = "pair") -> "pandas.DataFrame":
        """Gives the columns of a per-pair file, or a row for each word, on the input's index."""
        if per not in ("pair", "word"):
            raise TextmiError(f"`per` must be 'pair' or 'word', not {per!r}.")
        if per == "word":
            table, rows = self._word_table()
        else:
            table, rows = self._pair_table(), np.arange(len(self._table))
        labels = self._labels
        if labels.rows is not None:
            labels = labels._replace(rows=labels.rows.take(rows))
        own = self._own_columns and users_columns(self._own_columns).take(rows)
        return data_frame(table, labels, own)

    def shaded(self, rows: Iterable[Any] | None = None) -> ShadedPairs:
        """Shows each word of some targets, shaded by the bits that the source saves on it.

        `rows` are labels of the index of `to_pandas()`. Without them, it shows the rows whose
        source explains most, and least.
        """
        self._check_has_words()
        if rows is not None:
            return ShadedPairs({"": self._shown(self._places_of(rows))})
        highest, lowest = extreme_rows(self.explained_share, SHOWN_EXTREMES)
        return ShadedPairs({"Highest": self._shown(highest), "Lowest": self._shown(lowest)})

    def plot(self, score: str = "explained_share") -> "Figure":
        """Draws a histogram of one per-pair score, for each value of `by` if that was given."""
        if score not in SCORE_NAMES:
            raise TextmiError(f"`score` must be one of {', '.join(SCORE_NAMES)}, not {score!r}.")
        if score == UNSUPPORTED and self.unsupported_bits is None:
            self._check_has_words()
        values = self._pair_table()[score].to_numpy()
        parts = {"": values}
        if labels := self._by_labels:
            codes = np.unique(labels.codes[labels.codes >= 0])
            parts = {labels.names[code]: values[labels.codes == code] for code in codes}
        return scores_figure(score, parts)

    def _pair_table(self) -> pa.Table:
        table = pa.Table.from_batches(per_pair_batches(self._table.to_batches()))
        if self._own_columns:
            table = table.set_column(0, "index", self._own_columns[POSITION])
        return table

    def _word_table(self) -> tuple[pa.Table, NDArray[np.int64]]:
        """Gives a row for each word and for each target's end, and the pair that each is of."""
        self._check_has_words()
        rows = pc.list_parent_indices(self._table["words"]).to_numpy()
        names = ("word", "pmi_bits", "h_x_bits", "h_x_given_y_bits")
        columns = {
            "index": self._pair_table()["index"].take(rows),
            "place": np.arange(len(rows)) - np.searchsorted(rows, rows),
        }
        for name, of_pairs in zip(names, WORD_COLUMNS, strict=True):
            columns[name] = pc.list_flatten(self._table[of_pairs])
        return pa.table(columns), rows

    def _check_has_words(self) -> None:
        if self._texts is None:
            raise TextmiError("These scores hold no words. Score with words=True, and no `out`.")

    def _places_of(self, rows: Iterable[Any]) -> NDArray[np.intp]:
        import pandas

        index = self._labels.rows
        if index is None:
            index = pandas.RangeIndex(len(self._table))
        wanted = list(rows) if pandas.api.types.is_list_like(rows) else [rows]
        if missing := [label for label in wanted if label not in index]:
            raise TextmiError(
                f"There is no row {missing[0]!r}. Give labels of the index of to_pandas()."
            )
        return index.get_indexer_for(wanted)

    def _shown(self, places: NDArray[np.intp]) -> list[ShownPair]:
        assert self._texts is not None
        scores, texts = (table.take(places).to_pylist() for table in (self._table, self._texts))
        shown = []
        for place, score, text in zip(places.tolist(), scores, texts, strict=True):
            if score["words"]:
                label = place if self._labels.rows is None else self._labels.rows[place]
                words = list(map(Word, *(score[name] for name in WORD_COLUMNS)))
                shown.append(ShownPair(f"row {label}", text["source"], text["given"], words))
        return shown

    def _repr_html_(self) -> str:
        shaded = "" if self._texts is None else self.shaded()._repr_html_()
        return super()._repr_html_() + shaded

    def _blocks(self) -> list[Block]:
        lines = []
        if self.sampled_from:
            drawn = f"drawn at random from {self.sampled_from:,} pairs, whole groups at a time"
            lines.append(("Sample", drawn))
        if contrastive := self.contrastive:
            bound = f"{contrastive.bound_bits:.2f} bits, which no error of the models can inflate"
            ceiling = f"it cannot show more than {contrastive.ceiling_bits:.2f}"
            lines.append(("Contrastive bound", f"{bound}; {ceiling}"))
            chance = f"p = {contrastive.p_value:.2g} that unrelated texts would score so high"
            lines.append(("Independence", chance))
        if self._bounds:
            lines.append(("Guaranteed ranges", self._about_bounds()))
        parts = self.estimate.grids()
        if self.by:
            parts.append(breakdown("Bits a pair", self.by))
        if self.top_words:
            parts.append(gains_grid(self.top_words))
        return [self.estimate.lines(lines), *parts]

    def _about_bounds(self) -> str:
        alone, informed = self.estimate.entropy_names
        ranges = (
            f"{alone} {interval(self.h_x_bound95_bits)} and "
            f"{informed} {interval(self.h_x_given_y_bound95_bits)}, by the paper's Theorem 5.1"
        )
        if self.bounds_vacuous:
            ranges += "; they overlap, so say nothing of the difference"
        return ranges


def gains_grid(gains: Iterable[Gain]) -> Grid:
    rows = [
        [printable(gain.word), f"{gain.mean_pmi_bits:.2f}", f"{gain.uses:,}", f"{gain.sources:,}"]
        for gain in gains
    ]
    return Grid(["Words that sources help most", "Bits saved a use", "Uses", "Sources"], rows)
