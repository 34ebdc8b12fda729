"""Whether the base knows the corpus's language: untuned, it must match a compressor.

The compressor has read the training texts. No source is paired with a target here, so the choice
cannot follow the estimate.
"""

import lzma
from collections.abc import Iterable, Iterator

from textmi.data.corpus import Corpus
from textmi.models.family import Trial
from textmi.models.joined.tokens import CasedFraming
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.framing import CausalFraming
from textmi.models.pretrained.reading import TargetCosts
from textmi.scorer import Example

TRIED_CHARACTERS, PRIMING_CHARACTERS = 5000, 1_000_000
TEXT_CHARACTERS = 1000
"""Of each text."""
RUNS = 3
"""The base reads the texts in so many runs, so that it too can pick up their common form."""
ALLOWED_RATIO = 1.05
"""The base lowers both cross-entropies of German captions, at 1.02. Made-up words start at 1.08."""


def knows_the_language(trial: Trial) -> bool:
    return trial.base_bits_per_character < ALLOWED_RATIO * trial.compressor_bits_per_character


def try_base(base: Base, train: Corpus, valid: Corpus) -> Trial:
    framing = CasedFraming.of(base, train)
    side = "source" if train.profile.options.labels else "target"  # labels show no language
    known, tried = (
        [*_texts(corpus, side, size)]
        for corpus, size in ((train, PRIMING_CHARACTERS), (valid, TRIED_CHARACTERS))
    )
    shown = [getattr(framing.casing.shown(Example(text, text)), side) for text in tried]
    runs = ("\n".join(shown[start::RUNS]) for start in range(min(RUNS, len(shown))))
    frames = (CausalFraming.frame(framing, Example("", text)) for text in runs)
    items = [((*f.alone,), (*f.target[: base.max_tokens - len(f.alone)],)) for f in frames]
    bits = sum(float(own.sum()) for own in TargetCosts(base).bits(items))
    packed_bits = _packed_bits([*known, *tried]) - _packed_bits(known)
    characters = sum(map(len, tried))
    return Trial(bits / characters, packed_bits / characters)


def _texts(corpus: Corpus, side: str, characters: int) -> Iterator[str]:
    """From all over the corpus, about so many characters."""
    profile = corpus.profile
    sizes = profile.target_characters if side == "target" else profile.read_characters
    count = 1 + int(characters / sizes[profile.usable].clip(1, TEXT_CHARACTERS).mean())
    return (getattr(e, side)[:TEXT_CHARACTERS] for e in corpus.sample(count).examples())


def _packed_bits(texts: Iterable[str]) -> int:
    filters = [{"id": lzma.FILTER_LZMA2, "pb": 0}]
    return 8 * len(lzma.compress("\n".join(texts).encode(), lzma.FORMAT_RAW, filters=filters))
