"""Every setting of a run, typed and validated. `recipes` fills it from TOML files."""

import math
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_PAIR_TOKENS = 8192
MIN_SUBWORDS = 300  # 256 bytes, the special tokens and a few characters


class Config(BaseModel):
    """The defaults here never change, so that a stored run that lacks a key keeps its meaning.

    What a user gets without asking is the `default` recipe.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    recipe: str = "custom"
    """The name shown in signatures."""

    # Splits
    split_seed: int = Field(0, ge=0, lt=2**32)
    """Decides the splits that textmi makes, whatever `seed` is."""
    heldout_share: float = Field(0.1, gt=0, lt=0.5)
    """Share of the corpus in each held-out split that textmi makes."""
    heldout_max_pairs: int = Field(5000, ge=2)
    """Ceiling on the size of each such split."""

    # Tokens
    tokens: Literal["subwords", "words"] = "subwords"
    """Lossless subwords, or the paper's words with an unknown token."""
    target_vocabulary: int = Field(2000, ge=1, le=1_000_000)
    """Ceiling on the target's subwords, or on its words beside the unknown and end tokens."""
    source_vocabulary: int = Field(4000, ge=1, le=1_000_000)
    """The same for the source."""
    max_tokens: int = Field(1024, ge=1, le=MAX_PAIR_TOKENS)
    """A pair with more tokens on either side is skipped and counted."""

    # Model
    width: int = Field(128, ge=1, le=8192)
    """Size of the embeddings and of each LSTM layer."""
    shared: bool = False
    """One set of weights plays both roles; otherwise each role is trained on its own."""
    bridge: bool = True
    """The decoder starts from the encoder's last state."""
    shortcuts: bool = False
    """Residual connections around the upper LSTM layers, and around the whole encoder."""
    input_scale: float = Field(1.0, gt=0)
    """Multiplies the embeddings where they are inputs, and not in the softmax."""
    scaled_scores: bool = False
    """Divide attention scores by the square root of the width."""
    source_gates: bool = False
    """A learned gate on each source position's share of the context."""
    feed_scale: float = Field(1.0, ge=0)
    """Multiplies the attentional vector that is fed to the next step."""
    memory_bias: float = Field(0.0, ge=0)
    """Forget gates start with biases from 0 up to this, so that some cells remember far back."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Rate on embeddings and hidden states, drawn afresh at each step."""
    unigram_start: bool = False
    """Start the softmax's bias at the training targets' log frequencies."""

    # Training
    seed: int = Field(0, ge=0, lt=2**32)
    """Decides the first weights, the order of batches and dropout."""
    epochs: int = Field(1, ge=1, le=10_000)
    batch_tokens: int = Field(1000, ge=1, le=10**9)
    """Ceiling on a batch's padded target tokens. Lower it if memory runs out."""
    batch_pairs: int = Field(100_000, ge=1, le=10**9)
    """Ceiling on a batch's pairs."""
    batch_min_pairs: int = Field(1, ge=1, le=10**9)
    """To hold this many long texts, a batch may grow to four times `batch_tokens`."""
    loss_per: Literal["token", "batch_tokens"] = "token"
    """Divide a batch's loss by its own tokens, or by a constant so that all tokens weigh alike."""
    optimiser: Literal["sgd", "adamw", "soap"] = "adamw"
    learning_rate: float = Field(0.003, gt=0)
    embedding_rate: float = Field(1.0, gt=0)
    """Multiplies the learning rate of the embeddings, most of which a batch does not hold."""
    schedule: Literal["plateau", "trapezoid"] = "trapezoid"
    """Divide the rate by 4 after an epoch with no new best; or warm up, hold and fall to zero."""
    weight_decay: float = Field(0.0, ge=0)
    context_penalty: float = Field(0.0, ge=0)
    """Nats for each unit of size in a source's values, on a target's first tokens in training.

    Without it q(X|Y) uses even a useless source, to recognise the pairs that it is trained on.
    """
    clip_norm: float = Field(1.0, gt=0)
    """Ceiling on the gradient's norm."""

    # How the work is done
    checkpoint_seconds: float = Field(300.0, ge=0)
    """Time between saves of an unfinished training."""
    gpu_tuned: bool = False
    """On CUDA, train with the tuned path: bf16, TF32 and cuDNN. Not yet run on a GPU."""
    gpu_graphs: bool = False
    """With `gpu_tuned`, replay each step from a CUDA graph. Not yet run on a GPU."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        smallest = min(self.target_vocabulary, self.source_vocabulary)
        if self.tokens == "subwords" and smallest < MIN_SUBWORDS:
            raise ValueError(
                f"target_vocabulary and source_vocabulary must be at least {MIN_SUBWORDS} for "
                "subwords, which need a token for each byte"
            )
        if self.gpu_graphs and not self.gpu_tuned:
            raise ValueError("gpu_graphs needs gpu_tuned = true")
        return self

    @property
    def score_scale(self) -> float:
        return 1 / math.sqrt(self.width) if self.scaled_scores else 1.0

    def modelling_choices(self) -> dict[str, object]:
        """The settings that the weights depend on."""
        return self.model_dump(exclude={"recipe", "checkpoint_seconds"})
