"""The settings of joined roles."""

from typing import Any, Self

from pydantic import Field

from textmi.errors import TextmiError
from textmi.models.mixture import MixtureConfig
from textmi.models.pretrained.adapters import TUNING_PASSES, TuningConfig, tokens_in
from textmi.models.pretrained.defaults import PINNED, naming_offline_recipes
from textmi.models.seq2seq.network import Seq2SeqConfig
from textmi.training.config import Characters, Config, Step

_TUNING: dict[str, Any] = {"batch_tokens": 150, "batch_min_pairs": 8, "gpu_path": "tuned"}
_COMMON_KEYS = Config.model_fields.keys() - {"family"}
_AS_THE_MEMBERS = {"max_tokens", "batch_parts", "precision", "checkpoint_seconds", "seed"}


class JoinedConfig(MixtureConfig):
    members: list[dict[str, Any]] = Field(min_length=1, max_length=32)
    base: str = ""
    """A recipe may have none. The plan is then for the members alone."""
    revision: str = ""
    tuning_tokens: int = Field(100_000, ge=1)
    tuning_rate: float = Field(0.002, gt=0)
    joined_vocabulary: int = Field(4000, ge=2, le=100_000)
    small_corpus_folds: int = Field(1, ge=1, le=100)

    @property
    def can_join(self) -> bool:
        return all(member.get("tokens") == "subwords" for member in self.members)

    def planned(self) -> Config:
        if self.base:
            return self
        common = self.model_dump(include=_COMMON_KEYS)
        if len(self.members) > 1:
            return MixtureConfig(family="mixture", members=self.members, **common)
        return self.member_configs()[0].model_copy(update=common)

    def settings_behind(self, planned: Config) -> dict[str, Any]:
        if planned.family in (self.family, "one_pass"):
            return planned.model_dump()
        members = getattr(planned, "members", None) or [planned.model_dump(exclude={"seed"})]
        common = planned.model_dump(include=_COMMON_KEYS)
        return {"family": self.family, "base": "", "members": members, **common}

    def scratch_configs(self) -> list[Seq2SeqConfig]:
        return [each for each in self.member_configs() if isinstance(each, Seq2SeqConfig)]

    def tuning_config(self) -> TuningConfig:
        """One pass. A second overfits even a few hundred pairs."""
        return TuningConfig(
            family="pretrained",
            base=self.base,
            revision=self.revision or PINNED.get(self.base, ""),
            learning_rate=self.tuning_rate,
            lora_rate=1.0,
            **_TUNING,
            **self.member_configs()[0].model_dump(include=_AS_THE_MEMBERS),
        )

    def steps(self, train: Characters, valid: Characters, test: Characters) -> list[Step]:
        tuned, fitted = (min(self.tuning_tokens, tokens_in(part)) for part in (train, valid))
        seconds = self.tuning_config().reading_seconds(
            TUNING_PASSES * tuned + fitted + tokens_in(test)
        )
        share = "all" if tuned == tokens_in(train) else f"about {tuned / tokens_in(train):.1%}"
        own = Step(f"{self.base}, tuned on {share} of the training text", seconds)
        return [own, *super().steps(train, valid, test)]

    def pinned(self) -> Self:
        own = super().pinned()
        if not self.can_join:
            raise TextmiError("A base joins only members that train from scratch, on subwords.")
        with naming_offline_recipes():
            found = self.tuning_config().pinned()
        return own.model_copy(update={"base": found.base, "revision": found.revision})
