"""Whether the base knows the language of either side: untuned, it must match a compressor.

The compressor has read the training texts. No source is paired with a target here, so the choice
cannot follow the estimate.
"""

import lzma
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from textmi.data.corpus import Corpus
from textmi.models.family import Trial
from textmi.models.pretrained.base import Base
from textmi.models.pretrained.casing import CasedFraming
from textmi.models.pretrained.framing import CausalFraming
from textmi.models.pretrained.reading import TargetCosts
from textmi.scorer import Example

FIRST_CHARACTERS, TRIED_CHARACTERS, PRIMING_CHARACTERS = 600, 5000, 1_000_000
PLAIN_RATIO = 0.7
"""A base that is so far ahead on the first characters need read no more."""
TEXT_CHARACTERS = 1000
"""Of each text."""
RUN_CHARACTERS = 1700
"""The base reads the texts one after another, so that it too can pick up their common form."""
TEMPLATE_CHARACTERS, TEMPLATE_TEXTS, SEARCHED_CHARACTERS = 32, 100, 8000
"""A stretch so long, which is in one of so many training texts too, shows no language."""


def try_base(base: Base, train: Corpus, valid: Corpus) -> Trial | None:
    """Return the trial of the targets or, unless that is passed, of the better side.

    It is None if neither side has any text that is not in training too.
    """
    framing, trials = CasedFraming.of(base, train), []
    for side in ("source",) if train.profile.options.labels else ("target", "source"):
        if trial := _try_side(base, framing, train, valid, side):
            if trial.is_passed:
                return trial
            trials.append(trial)
    return min(trials, key=_ratio, default=None)


def _ratio(trial: Trial) -> float:
    return trial.base_bits_per_character / max(trial.compressor_bits_per_character, 1e-9)


def _try_side(
    base: Base, framing: CasedFraming, train: Corpus, valid: Corpus, side: str
) -> Trial | None:
    known = _texts(train, side, PRIMING_CHARACTERS)
    template = _stretches(known[:: 1 + len(known) // TEMPLATE_TEXTS])
    repeated = set(known)
    new = (text for text in _texts(valid, side, 4 * TRIED_CHARACTERS) if text not in repeated)
    particular = [part for text in new if (part := _without(template, text)[:TEXT_CHARACTERS])]
    known = [text[:TEXT_CHARACTERS] for text in known]
    known_bits, trial = _packed_bits(known), None
    for characters in (FIRST_CHARACTERS, TRIED_CHARACTERS) if particular else ():
        tried = next(_in_runs(particular, characters))
        shown = [getattr(framing.casing.shown(Example(text, text)), side) for text in tried]
        runs = ("\n".join(run) for run in _in_runs(shown, RUN_CHARACTERS))
        frames = (CausalFraming.frame(framing, Example("", run)) for run in runs)
        items = [
            (tuple(f.alone), tuple(f.target[: base.max_tokens - len(f.alone)])) for f in frames
        ]
        bits = sum(float(each.sum()) for each in TargetCosts(base, may_round=True).bits(items))
        size = sum(map(len, tried))
        trial = Trial(bits / size, (_packed_bits([*known, *tried]) - known_bits) / size)
        if _ratio(trial) < PLAIN_RATIO or len(tried) == len(particular):
            break
    return trial


def _texts(corpus: Corpus, side: str, characters: int) -> list[str]:
    """Return distinct texts from all over the corpus, of about so many characters."""
    profile = corpus.profile
    sizes = profile.target_characters if side == "target" else profile.read_characters
    count = 1 + int(characters / sizes[profile.usable].clip(1, TEXT_CHARACTERS).mean())
    texts = (getattr(e, side)[:SEARCHED_CHARACTERS] for e in corpus.sample(count).examples())
    return list(dict.fromkeys(texts))


def _stretches(texts: Iterable[str]) -> set[str]:
    size = TEMPLATE_CHARACTERS
    return {text[start : start + size] for text in texts for start in range(len(text) - size + 1)}


def _without(stretches: set[str], text: str) -> str:
    is_kept = np.ones(len(text), bool)
    for start in range(len(text) - TEMPLATE_CHARACTERS + 1):
        if text[start : start + TEMPLATE_CHARACTERS] in stretches:
            is_kept[start : start + TEMPLATE_CHARACTERS] = False
    return "".join(letter for letter, keep in zip(text, is_kept, strict=True) if keep).strip()


def _in_runs(texts: Sequence[str], characters: int) -> Iterator[list[str]]:
    """Yield the texts in order, in lists that each just reach so many characters."""
    run: list[str] = []
    for text in texts:
        run.append(text)
        if sum(map(len, run)) >= characters:
            yield run
            run = []
    if run:
        yield run


def _packed_bits(texts: Iterable[str]) -> int:
    filters = [{"id": lzma.FILTER_LZMA2, "pb": 0}]
    return 8 * len(lzma.compress("\n".join(texts).encode(), lzma.FORMAT_RAW, filters=filters))
