"""What a sequence-to-sequence family's network must do, beyond being trained."""

from abc import abstractmethod
from typing import Protocol

from torch import Tensor, nn

from textmi.tokens.batch import Batch
from textmi.training.network import Trainable


class Decoding(Protocol):
    """q(X|Y) a token at a time, for N hypotheses. It starts with one for each source."""

    def log_q(self, tokens: Tensor) -> Tensor:
        """(N, V) for the token after `tokens` (N, t), which grow by one at each call."""
        ...

    def keep(self, rows: Tensor) -> None:
        """Continue with these hypotheses, which may repeat."""
        ...


class Seq2Seq(Trainable):
    """q(X) without a source, and q(X|Y) with one."""

    embedding: nn.Parameter
    output_bias: nn.Parameter

    def token_tables(self) -> list[nn.Parameter]:
        return [self.embedding]

    @abstractmethod
    def log_q(self, batch: Batch, conditional: bool, wanted: Tensor) -> Tensor:
        """ln q of the `wanted` tokens (T, B, K) at each step, in full precision."""

    @abstractmethod
    def start_decoding(self, sources: Batch) -> Decoding: ...
