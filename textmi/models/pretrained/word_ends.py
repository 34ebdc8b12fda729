"""Charging each word for its own end (Oh and Schuler 2024; Pimentel and Meister 2024).

Where tokens begin with their space, a word's first token also pays for the news that the word
before it is over. That part is -log2 of the chance of all tokens that begin with white space or end
the text. It is moved back by one token, which leaves a text's total as it was.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from textmi.models.pretrained.packing import Item, answers_of
from textmi.models.pretrained.reading import TargetCosts
from textmi.models.pretrained.tokens import special_tokens
from textmi.training.devices import to_device


def word_breaks(tokeniser: Any) -> list[int]:
    """Returns the tokens that show that the word before them has ended."""
    # A decoder may drop the space at the start of a text, so each token follows a letter.
    letter = tokeniser("a", add_special_tokens=False).input_ids
    decode = tokeniser.backend_tokenizer.decode_batch
    (before,) = decode([letter])
    texts = decode([[*letter, number] for number in range(len(tokeniser))])
    spaced = {n for n, text in enumerate(texts) if text[len(before) : len(before) + 1].isspace()}
    return sorted(spaced | set(special_tokens(tokeniser).values()))


@dataclass(frozen=True, kw_only=True)
class WordCosts(TargetCosts):
    breaks: Sequence[int]
    """As `word_breaks` gives them."""

    def _batch_bits(self, items: Sequence[Item]) -> list[NDArray[np.float64]]:
        return self.bits_from(self.logit_chunks(items), items)

    def bits_from(
        self, logit_chunks: Iterable[Tensor], items: Sequence[Item]
    ) -> list[NDArray[np.float64]]:
        answers, breaks = answers_of(items), torch.tensor(self.breaks)
        wanted, on_device = to_device(answers, self.device), to_device(breaks, self.device)
        parts, start = [], 0
        for logits in logit_chunks:
            log_q = logits.float().log_softmax(1)
            of_answers = log_q.gather(1, wanted[start : start + len(log_q), None])[:, 0]
            parts.append(torch.stack([of_answers, log_q[:, on_device].logsumexp(1)]))
            start += len(log_q)
        bits, break_bits = -torch.cat(parts, 1).cpu().double().numpy() / math.log(2)

        starts = np.cumsum([0, *(len(target) for _, target in items)])[:-1]
        moved = np.where(np.isin(answers.numpy(), self.breaks), break_bits, 0.0)
        moved[starts] = 0.0  # the word before a target is the template's
        return np.split(bits - moved + np.append(moved[1:], 0.0), starts[1:])
