"""`result.json`: what a training found."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from textmi.display import Block, Shown
from textmi.errors import Notice
from textmi.estimate.result import Estimate, Figures
from textmi.io.files import write_json
from textmi.runs.folder import PAIRS, RESULT, read_as


@dataclass(frozen=True)
class Seeds:
    seeds: list[int]
    mi_bits: list[float]
    mean_bits: float
    sd_bits: float


@dataclass(frozen=True, repr=False)
class Trained(Shown):
    estimate: Estimate
    """On the test split."""
    resumed_from_step: int = 0
    seeds: Seeds | None = None
    reverse: Estimate | None = None
    folds: int | None = None
    one_pass: bool = False
    halfway: Figures | None = None
    """What one pass would have found, had the corpus ended half way."""
    run: str | None = None
    """The folder, as the user named it. It is not stored, so that a run can be moved."""

    @property
    def direction_gap_bits(self) -> float | None:
        return None if self.reverse is None else self.estimate.mi_bits - self.reverse.mi_bits

    @property
    def warnings(self) -> tuple[Notice, ...]:
        return self.estimate.warnings

    def to_dict(self) -> dict[str, Any]:
        optional: dict[str, Any] = {
            "resumed_from_step": self.resumed_from_step,
            "seeds": self.seeds and asdict(self.seeds),
            "reverse": self.reverse and self.reverse.to_dict(),
            "direction_gap_bits": self.direction_gap_bits,
            "folds": self.folds,
            "one_pass": self.one_pass or None,
            "halfway": self.halfway and asdict(self.halfway),
            "run": self.run,
        }
        return self.estimate.to_dict() | {k: v for k, v in optional.items() if v is not None}

    def _blocks(self) -> list[Block]:
        lines = []
        if seeds := self.seeds:
            spread = f"mean {seeds.mean_bits:.2f} bits, standard deviation {seeds.sd_bits:.2f}"
            lines.append((f"Over {len(seeds.seeds)} seeds", spread))
        if self.folds:
            lines.append(("Folds", f"{self.folds}; each was scored by models of the others"))
        if self.one_pass:
            lines.append(("One pass", "each pair was scored before the models learned from it"))
        if halfway := self.halfway:
            early = f"the first {halfway.pairs:,} pairs alone gave {halfway.mi_bits:.2f} bits"
            move = f"the rest moved it by {self.estimate.mi_bits - halfway.mi_bits:+.2f}"
            lines.append(("Half way", f"{early}; {move}"))
        if self.reverse:
            gap = (
                f"the true figures are equal, so the gap of {self.direction_gap_bits:.2f} is error"
            )
            lines.append(("Sides swapped", f"{self.reverse.mi_bits:.2f} bits; {gap}"))
        lines.append(("Run", str(self.run)))
        if self.run and (self.folds or self.one_pass):
            lines.append(("Each pair's scores", str(Path(self.run, PAIRS))))
        return [self.estimate.lines(lines), *self.estimate.grids()]

    def write(self, folder: Path) -> None:
        write_json(folder / RESULT, replace(self, run=None).to_dict())


@dataclass(frozen=True)
class _BesideTheEstimate:
    resumed_from_step: int = 0
    seeds: Seeds | None = None
    reverse: Estimate | None = None
    folds: int | None = None
    one_pass: bool = False
    halfway: Figures | None = None


def read_result(folder: Path) -> Trained:
    estimate = read_as(Estimate, folder / RESULT)
    return Trained(estimate, **vars(read_as(_BesideTheEstimate, folder / RESULT)))
