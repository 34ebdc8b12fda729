"""Fair prompts: both roles see the same earlier targets, and score the very same tokens.

With an empty context for q(X), any source at all would reveal the corpus's style, and count as
information about the target.
"""

from collections.abc import Callable, Sequence

from textmi.corpus.rows import text_hash
from textmi.errors import TextmiError, option
from textmi.families.pretrained.base import Base
from textmi.families.pretrained.framing import CausalFraming, EncoderDecoderFraming, Framed
from textmi.families.pretrained.prefix import AfterPrefix
from textmi.families.pretrained.reading import Costs, Reader, both_roles
from textmi.families.pretrained.template import BARE, LABELLED
from textmi.notice import Notice
from textmi.seam import Background, Example, TokenBits

FAIR_FROM_EXAMPLES = 4
_FEW_EXAMPLES = Notice(
    "few_examples",
    "With so few examples, any source tells the model the corpus's style, which inflates the "
    f"estimate. Use --examples {FAIR_FROM_EXAMPLES} or more, and check with `textmi sanity`.",
)
_WEAK_MARGINAL = Notice(
    "weak_marginal",
    "An encoder-decoder model was never taught to write without an input, so H(X) and the "
    "estimate are too high. H(X|Y) holds. For a fair q(X), fine-tune: train --config hf:NAME.",
)


class PromptedScorer:
    _frame: Callable[[Example], Framed]
    _roles: Sequence[Costs]

    def __init__(
        self, base: Base, examples: Sequence[Example], template: str | None = None
    ) -> None:
        self._base, self._room = base, base.max_tokens
        if base.kind == "causal":
            self._prompt(CausalFraming(base, template or LABELLED), examples)
            notices = (_FEW_EXAMPLES,) * (len(examples) < FAIR_FROM_EXAMPLES)
        else:
            framing = EncoderDecoderFraming(
                base, template or (LABELLED if examples else BARE), examples
            )
            self._check_room(len(framing.frame(Example("", "")).informed), len(examples))
            self._frame, self._roles = framing.frame, [Reader(base).bits] * 2
            notices = (_WEAK_MARGINAL,)
        mark = text_hash(*(text for pair in examples for text in pair if text is not None)) % 2**32
        parts = [base.signature, f"examples:{len(examples)}-{mark:08x}"]
        parts += [f"template:{text_hash(template) % 2**32:08x}"] if template else []
        self.background = Background("|".join(parts), notices=notices)

    def _prompt(self, framing: CausalFraming, examples: Sequence[Example]) -> None:
        opening = framing.opening if examples else []
        marginal, conditional = [*opening], [*opening]
        for example in examples:
            shown = framing.after_others(example)
            marginal += shown.alone + shown.target + framing.between(example)
            conditional += shown.informed + shown.target + framing.between(example)
        self._check_room(len(conditional), len(examples))
        self._room -= len(conditional)
        self._frame = framing.after_others if examples else framing.frame
        self._roles = [AfterPrefix(self._base, ids).bits for ids in (marginal, conditional)]

    def _check_room(self, tokens: int, examples: int) -> None:
        if tokens >= self._room:
            raise TextmiError(
                f"{examples} examples take {tokens:,} tokens, and hf:{self._base.name} reads "
                f"{self._room:,}. Give fewer {option('examples')}."
            )

    def token_bits(self, examples: Sequence[Example]) -> list[TokenBits | None]:
        return both_roles(self._base, [*map(self._frame, examples)], self._room, *self._roles)
