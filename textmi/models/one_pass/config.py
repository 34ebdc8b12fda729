"""The settings of a one-pass training."""

from typing import Literal, Self

from pydantic import Field

from textmi.models.pretrained.adapters import CHARACTERS_A_TOKEN, TuningConfig, tokens_in
from textmi.models.pretrained.defaults import PINNED, naming_offline_recipes
from textmi.training.config import MAX_PAIR_TOKENS, Characters, Config, Step

PASS_COST = 1.9
"""Of scoring a token and learning from it, over that of scoring it."""
COUNTED_CHARACTERS_A_SECOND = 5000


class OnePassConfig(Config):
    base: str = ""
    """Without one, the counts work alone."""
    revision: str = ""
    max_tokens: int = Field(MAX_PAIR_TOKENS, ge=1, le=MAX_PAIR_TOKENS)
    tuning_tokens: int = Field(100_000, ge=1)
    tuning_rate: float = Field(0.005, gt=0)
    batch_pairs: int = Field(8, ge=1, le=10_000)
    reads_source: Literal["auto", "always", "never"] = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"

    @property
    def tuned_characters(self) -> int:
        """About the size of a corpus whose training split would use up `tuning_tokens`."""
        return self.tuning_tokens * CHARACTERS_A_TOKEN

    def tuning_config(self) -> TuningConfig:
        return TuningConfig(
            family="pretrained",
            base=self.base,
            revision=self.revision or PINNED.get(self.base, ""),
            seed=self.seed,
        )

    def pinned(self) -> Self:
        if not self.base:
            return self
        with naming_offline_recipes():
            tuning = self.tuning_config().pinned()
        return self.model_copy(update={"base": tuning.base, "revision": tuning.revision})

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        counts = Step("counts", sum(train) / COUNTED_CHARACTERS_A_SECOND, is_counting=True)
        if not self.base:
            return [counts]
        tuned = min(self.tuning_tokens, tokens_in(train))
        seconds = self.tuning_config().reading_seconds(PASS_COST * tuned + tokens_in(test))
        share = "all" if tuned == tokens_in(train) else f"about {tuned / tokens_in(train):.1%}"
        return [Step(f"{self.base}, tuned on {share} of the text", seconds), counts]
