"""Moses tokenisation without Perl."""

import re
from functools import cache
from typing import Any

from textmi.errors import TextmiError

NEEDS_EXTRA = "Data preparation needs the `prep` extra: pip install -e '.[prep]'"
_FINAL_STOP = re.compile(r"(?<=[^\s.])\.$")


@cache
def _tokeniser(language: str) -> Any:
    try:
        from sacremoses import MosesTokenizer
    except ImportError:
        raise TextmiError(NEEDS_EXTRA) from None
    return MosesTokenizer(language)


def tokenise(text: str, language: str, *, escape: bool) -> str:
    tokens = _tokeniser(language).tokenize(text, escape=escape, return_str=True)
    # The Perl script splits off a line's last full stop even after an abbreviation.
    return _FINAL_STOP.sub(" .", tokens)
