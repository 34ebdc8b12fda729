"""The estimate, as it is printed and stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import TypeAdapter

from textmi.display import Block, Grid, Lines, Shown, bits_with_interval, interval, printable
from textmi.errors import Notice
from textmi.estimate.columns import ColumnsRead, column_lines
from textmi.estimate.phrases import describe_groups, describe_skips


@dataclass(frozen=True)
class Figures:
    pairs: int
    mi_bits: float
    h_x_bits: float
    h_x_given_y_bits: float

    @staticmethod
    def of(pairs: int, h_x_bits: float, h_x_given_y_bits: float) -> "Figures":
        h_x_bits, h_x_given_y_bits = float(h_x_bits), float(h_x_given_y_bits)
        return Figures(int(pairs), h_x_bits - h_x_given_y_bits, h_x_bits, h_x_given_y_bits)


@dataclass(frozen=True)
class LabelFigures(Figures):
    """Over the pairs that have one label."""

    accuracy: float


@dataclass(frozen=True)
class Member:
    """One of the models behind an estimate, alone on the same pairs."""

    recipe: str
    h_x_bits: float
    h_x_given_y_bits: float
    mi_bits: float
    marginal_share: float | None
    conditional_share: float | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Estimate(Shown):
    """Figures are bits per pair."""

    mi_bits: float
    """Equation 17: `h_x_bits` minus `h_x_given_y_bits`."""
    ci95_bits: tuple[float, float] | None
    """Covers the sampling of pairs and of seeds, not the models' error. None for one group."""
    h_x_bits: float
    h_x_given_y_bits: float
    pairs: int
    tokens: int
    groups: int
    """Independent units behind the interval."""
    grouped: dict[str, int] = field(default_factory=dict)
    """How many pairs were joined to another for their texts, by the reason."""
    columns: ColumnsRead | None = None
    given: str | None = None
    """The name of Z. With one, the figures are H(X|Z), H(X|Y,Z) and I(X;Y|Z)."""
    context: int | None = None
    """How many earlier targets make up each source."""
    accuracy: float | None = None
    """With labels: the share of the pairs whose own label is the likeliest under q(X|Y)."""
    by_label: dict[str, LabelFigures] = field(default_factory=dict)
    members: list[Member] = field(default_factory=list)
    """How far they disagree is evidence of the models' error, and no bound on it."""
    skipped: dict[str, int] = field(default_factory=dict)
    seen_pairs: int = 0
    """The scored pairs that leak from training."""
    with_leaked: Figures | None = None
    """Where those are left out of the estimate, the figures of all scored pairs."""
    seen_source_share: float | None = None
    """Of `pairs`, those whose source was in training. At 0 the figure is about unseen sources."""
    unknown_token_rate: float = 0.0
    unrelated_share: float
    """The fitted share of pairs whose source says nothing of their target."""
    unrelated_share_is_ceiling: bool = False
    """The model is too weak to tell unrelated pairs from hard ones, so the truth may be 0."""
    mixture_mi_bits: float
    """The estimate under a q(X|Y) that allows for unrelated pairs."""
    lower_bound_limit_bits: float | None
    """Theorem 1.1: about the most that any guaranteed lower bound could show from this sample."""
    warnings: tuple[Notice, ...] = ()
    signature: str

    def to_dict(self) -> dict[str, Any]:
        """The JSON object that the commands print."""
        return _JSON.dump_python(self, mode="json")

    def _blocks(self) -> list[Block]:
        return [self.lines(), *self.grids()]

    def lines(self, extra: Lines = ()) -> Lines:
        scored = f"{self.pairs:,} {'pair' if self.pairs == 1 else 'pairs'}"
        scored += f", {self.tokens:,} target tokens"
        if self.groups < self.pairs:
            scored += f", in {self.groups:,} independent groups"
        with_source = f"{self.h_x_given_y_bits:.2f} bits with it"
        if self.explained_percent:
            with_source += f", so the source explains {self.explained_percent}"
        alone, informed = self.entropy_names
        has_labels, unknown = self.accuracy is not None, self.unknown_token_rate
        lines = {
            "Mutual information": bits_with_interval(self.mi_bits, self.ci95_bits),
            alone: f"{self.h_x_bits:.2f} bits to predict a target X without its source Y",
            informed: with_source,
            "Y": self.context and self.context_phrase,
            "Z": self.given and f"each row's {printable(self.given)}, which both figures are given",
            "Misaligned pairs": not has_labels and "; ".join(self.unrelated_phrases),
            "Accuracy": has_labels and f"{self.accuracy:.1%} of the labels were predicted rightly",
            "Scored": scored,
            "Grouped": self.grouped
            and f"of the pairs, {describe_groups(self.grouped)}; the interval counts each set once",
            "Sources": self._sources_phrase,
            "Skipped": describe_skips(self.skipped),
            "With leaked pairs": self.with_leaked
            and f"{self.with_leaked.mi_bits:.2f} bits, if those like a training pair counted too",
            "Unknown words": unknown and f"{unknown:.2%} of the target tokens",
        }
        shown = [(label, str(value)) for label, value in lines.items() if value]
        return [*shown, *column_lines(self.columns), *extra, self.signature_line]

    @property
    def signature_line(self) -> tuple[str, str]:
        return "Signature, to cite", self.signature

    @property
    def explained_percent(self) -> str:
        """The estimate as a share of H(X). It is empty where that would be no share."""
        is_share = 0 < self.mi_bits <= self.h_x_bits
        return f"{self.mi_bits / self.h_x_bits:.0%}" if is_share else ""

    def grids(self) -> list[Grid]:
        names = [*self.entropy_names, "Estimate"]
        grids = []
        if self.by_label:
            rows = [
                [printable(label), *three_figures(part), f"{part.accuracy:.1%}", f"{part.pairs:,}"]
                for label, part in self.by_label.items()
            ]
            grids.append(Grid(["Label", *names, "Accuracy", "Pairs"], rows))
        if self.members:
            headings = ["Each part alone, not to cite", *names]
            rows = [
                [f"{place}: {printable(member.recipe)}", *three_figures(member)]
                for place, member in enumerate(self.members, 1)
            ]
            if self.members[0].marginal_share is not None:
                headings += [f"Weight in {name}" for name in self.entropy_names]
                for row, member in zip(rows, self.members, strict=True):
                    row += [f"{member.marginal_share:.0%}", f"{member.conditional_share:.0%}"]
            grids.append(Grid(headings, rows))
        return grids

    @property
    def figures(self) -> list[str]:
        """Under `FIGURE_HEADINGS`."""
        return [*three_figures(self), interval(self.ci95_bits), f"{self.pairs:,}"]

    @property
    def entropy_names(self) -> tuple[str, str]:
        return ("H(X|Z)", "H(X|Y,Z)") if self.given else ("H(X)", "H(X|Y)")

    @property
    def includes_leaks(self) -> bool:
        return self.seen_pairs > 0 and self.with_leaked is None

    @property
    def _sources_phrase(self) -> str | None:
        share = self.seen_source_share
        if share is None:
            return None
        if share == 0:
            return "each was new to the models that scored it, so the figure is about unseen ones"
        if share == 1:
            return "all were in training too, so the figure is about these sources, and no others"
        return f"{share:.1%} were in training too, as frequent ones are; the rest are unseen"

    @property
    def context_phrase(self) -> str:
        if self.context == 1:
            return "the target of the row before"
        return f"the targets of up to {self.context} rows before"

    @property
    def unrelated_phrases(self) -> tuple[str, str]:
        """The share, and what to make of it."""
        if self.unrelated_share_is_ceiling:
            return "unknown", "this model is too weak to tell them from hard ones"
        return (
            f"{self.unrelated_share:.1%}",
            f"allowing for them, the estimate is {self.mixture_mi_bits:.2f} bits",
        )


_JSON = TypeAdapter(Estimate)
FIGURE_HEADINGS = ("H(X)", "H(X|Y)", "MI", "95% interval", "Pairs")


def legend(estimate: Estimate) -> Lines:
    """Says what the headings of a `breakdown` mean, where no lines of an estimate do."""
    alone, informed = estimate.entropy_names
    return [
        (alone, "the bits to predict a target X without its source Y"),
        (informed, "the same with the source; the estimate is the difference"),
    ]


def three_figures(of: Any) -> list[str]:
    return [f"{bits:.2f}" for bits in (of.h_x_bits, of.h_x_given_y_bits, of.mi_bits)]


def breakdown(heading: str, parts: Mapping[str, Estimate]) -> Grid:
    rows = [[printable(label), *part.figures] for label, part in parts.items()]
    names = next(iter(parts.values())).entropy_names
    return Grid([heading, *names, "Estimate", *FIGURE_HEADINGS[3:]], rows)
