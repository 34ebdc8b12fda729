"""A plan in a few lines, with its rough cost: what `--dry-run` prints, and a run stores."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from textmi.data.corpus import Corpus
from textmi.display import Block, Shown, printable
from textmi.estimate.columns import ColumnsRead
from textmi.models.family import Plan, Trial
from textmi.progress.status import rough_duration
from textmi.training.config import Characters

OPENING_SECONDS = 8
"""To load a pretrained model and try it on the corpus."""
_NO_TEXT = Characters(0, 0)
_SPLIT_USES = {
    "train": "to train on",
    "valid": "to choose the models by",
    "test": "for the estimate",
    "extra": "unpaired targets to learn from",
}


class Costs(NamedTuple):
    """What one fold of a plan is expected to take, in seconds on one core."""

    pass_seconds: list[float]
    """For each network's training, in their order."""
    other_seconds: float
    """For counting, and for scoring the held-out pairs."""
    has_counts: bool

    @classmethod
    def of(cls, plan: Plan[Any], as_control: bool = False) -> Self:
        train, valid, test = _sizes(plan)
        steps = plan.config.steps(train, _NO_TEXT, _NO_TEXT)
        counting = [step.seconds for step in steps if step.is_counting]
        passes = [step.seconds for step in steps if not step.is_counting]
        if getattr(plan.config, "base", ""):  # it is listed first, and trained last
            passes = passes[1:] + passes[:1]
        all_seconds = sum(step.seconds for step in plan.config.steps(train, valid, test))
        scoring_seconds = all_seconds - sum(passes) - sum(counting)
        share = _control_share(plan, train, bool(counting)) if as_control else 1.0
        return cls(
            pass_seconds=[share * seconds for seconds in passes] if share else [],
            other_seconds=share * scoring_seconds + sum(counting),
            has_counts=bool(counting),
        )

    @property
    def seconds(self) -> float:
        return sum(self.pass_seconds) + self.other_seconds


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
    """On one core of a processor like this machine's, whatever the device."""
    one_pass: bool = False
    columns: ColumnsRead | None = None
    control_core_minutes: float | None = None
    """The same for `sanity`. Earlier releases stored none."""

    @classmethod
    def of(cls, plan: Plan[Any]) -> Self:
        costs, control_costs = Costs.of(plan), Costs.of(plan, as_control=True)
        opening_seconds = OPENING_SECONDS if getattr(plan.config, "base", "") else 0

        def minutes(of_a_fold: Costs) -> float:
            return round((opening_seconds + of_a_fold.seconds * (plan.folds or 1)) / 60, 1)

        return cls(
            recipe=plan.config.recipe,
            labels=plan.has_labels,
            folds=plan.folds,
            pairs={name: plan.usable_pairs(name) for name in plan.splits},
            models=[step.description for step in plan.config.steps(*_sizes(plan))],
            max_tokens=plan.config.length_limit,
            trial=plan.trial and plan.trial._asdict(),
            core_minutes=minutes(costs),
            one_pass=plan.one_pass,
            columns=ColumnsRead.of(plan.splits["test"].text_names),
            control_core_minutes=minutes(control_costs),
        )

    def to_dict(self) -> dict[str, Any]:
        return {"plan": asdict(self)}

    def _blocks(self) -> list[Block]:
        pairs = ", ".join(f"{count:,} {_SPLIT_USES[name]}" for name, count in self.pairs.items())
        if self.folds:
            pairs = (
                f"{self.pairs['test']:,} in {self.folds} folds, each scored by the others' models"
            )
        elif self.one_pass:
            pairs = f"{self.pairs['test']:,}, each scored and then learned, in one pass"
        targets = "labels from a closed set" if self.labels else "free text"
        models = ["counts of the corpus's words" if m == "counts" else m for m in self.models]
        lines = {
            "Recipe": f"{printable(self.recipe)}, for targets that are {targets}",
            "Columns": self.columns,
            "Pairs": pairs,
            "Pretrained model": self.trial and _about_trial(Trial(**self.trial)),
            "Models": printable("; ".join(models)),
            "Length limit": self.max_tokens and f"{self.max_tokens:,} tokens a text",
            "Rough cost": f"{_minutes(self.core_minutes)} on one core, for each seed and direction",
            "Its control": self.control_core_minutes is not None
            and f"{_minutes(self.control_core_minutes)} more, if you then run `textmi sanity`",
        }
        return [[(label, str(value)) for label, value in lines.items() if value]]


def _minutes(minutes: float) -> str:
    if minutes < 1:
        return "under 1 min"
    return f"{minutes:g} min" if minutes < 5 else rough_duration(60 * minutes)


def _about_trial(trial: Trial) -> str:
    choice = "used, as it knows" if trial.is_passed else "left out, as it does not know"
    return (
        f"{choice} this text: it needs {trial.base_bits_per_character:.2f} bits a character, "
        f"where zipping needs {trial.compressor_bits_per_character:.2f}"
    )


def _sizes(plan: Plan[Any]) -> tuple[Characters, Characters, Characters]:
    """Gives the sizes of one training's train, valid and test splits."""
    if plan.one_pass:  # each row is scored by the pass that then learns from it
        return _characters(plan.splits["test"]), _NO_TEXT, _NO_TEXT
    if plan.folds:
        shares = 1 - 1 / plan.folds, plan.config.heldout_share, 1 / plan.folds
        train, valid, test = (_characters(plan.splits["test"], share) for share in shares)
    else:
        train, valid, test = (_characters(plan.splits[name]) for name in ("train", "valid", "test"))
    return train, valid, test


def _characters(corpus: Corpus, share: float = 1.0) -> Characters:
    profile = corpus.profile
    return Characters(
        targets=share * float(profile.target_characters[profile.usable].sum(dtype=float)),
        read=share * float(profile.read_characters[profile.usable].sum(dtype=float)),
    )


def _control_share(plan: Plan[Any], train: Characters, has_counts: bool) -> float:
    """Gives the share of the networks' work that the control does again, as it keeps q(X)."""
    profile = plan.splits["test"].profile
    distinct_targets = len(np.unique(profile.text_keys["target"][profile.usable]))
    has_stock_answers = plan.has_labels or 2 * distinct_targets <= profile.usable_pairs
    if has_counts and not has_stock_answers:
        return 0.0  # the pretrained model tries the shuffled sources, and leaves them to the counts
    return (train.targets + train.read) / (2 * train.targets + train.read)
