"""A plan in a few lines, with its rough cost: what `--dry-run` prints, and a run stores."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from textmi.data.corpus import Corpus
from textmi.display import Block, Shown, list_counts, printable
from textmi.estimate.columns import ColumnsRead
from textmi.models.family import Plan, Trial
from textmi.training.config import Characters


@dataclass(frozen=True, repr=False)
class Outline(Shown):
    recipe: str
    labels: bool
    folds: int | None
    pairs: dict[str, int]
    """By split. With folds or in one pass, `test` is the whole corpus."""
    models: list[str]
    max_tokens: int | None
    trial: dict[str, float] | None
    """What validation texts cost the untuned base, and a compressor, in bits a character."""
    core_minutes: float
    """On one core of a laptop, whatever this machine is. It may be out by a factor of two."""
    one_pass: bool = False
    columns: ColumnsRead | None = None

    @classmethod
    def of(cls, plan: Plan[Any]) -> Self:
        sizes = {name: _characters(corpus) for name, corpus in plan.splits.items()}
        if folds := plan.folds:
            whole, share = sizes["test"], plan.config.heldout_share
            sizes = {
                "train": whole * (1 - 1 / folds),
                "valid": whole * share,
                "test": whole / folds,
            }
        elif plan.one_pass:  # each row is scored by the pass that then learns from it
            sizes = {"train": sizes["test"], "valid": np.zeros(2), "test": np.zeros(2)}
        train, valid, test = (Characters(*sizes[name]) for name in ("train", "valid", "test"))
        steps = plan.config.steps(train, valid, test)
        return cls(
            plan.config.recipe,
            plan.has_labels,
            folds,
            {name: plan.usable_pairs(name) for name in plan.splits},
            [step.description for step in steps],
            plan.config.length_limit,
            plan.trial and plan.trial._asdict(),
            round(sum(step.seconds for step in steps) * (folds or 1) / 60, 1),
            plan.one_pass,
            ColumnsRead.of(plan.splits["test"].text_names),
        )

    def to_dict(self) -> dict[str, Any]:
        return {"plan": asdict(self)}

    def _blocks(self) -> list[Block]:
        pairs = list_counts(self.pairs)
        if self.folds:
            pairs = f"{self.pairs['test']:,}, each scored in one of {self.folds} folds"
        elif self.one_pass:
            pairs = f"{self.pairs['test']:,}, each scored and then learned, in one pass"
        minutes = max(1, self.core_minutes)
        lines = {
            "Plan": f"{printable(self.recipe)}, for {'labels' if self.labels else 'text'}",
            "Columns": self.columns,
            "Pairs": pairs,
            "Pretrained": self.trial and _about_trial(Trial(**self.trial)),
            "Models": printable("; ".join(self.models)),
            "Length limit": self.max_tokens and f"{self.max_tokens:,} tokens",
            "Rough cost": f"{minutes:,.0f} min on one core, for each seed and direction",
        }
        return [[(label, str(value)) for label, value in lines.items() if value]]


def _about_trial(trial: Trial) -> str:
    choice = "kept" if trial.is_passed else "left out, as it knows neither side's language"
    return (
        f"{choice}: untuned, it spends {trial.base_bits_per_character:.2f} bits a character of "
        f"this text, and LZMA {trial.compressor_bits_per_character:.2f}"
    )


def _characters(corpus: Corpus) -> Any:
    own = corpus.profile
    return np.array(
        [n[own.usable].sum(dtype=float) for n in (own.target_characters, own.read_characters)]
    )
