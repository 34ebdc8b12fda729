"""The pretrained models that the built-in recipes name."""

from collections.abc import Iterator
from contextlib import contextmanager

from textmi.errors import TextmiError, option

PINNED = {
    "HuggingFaceTB/SmolLM2-135M": "93efa2f097d58c2a74874c7e644dbc9b0cee75a2",
    "HuggingFaceTB/SmolLM2-360M": "f8027fd0eaeea54caa13c31d31b9fdc459c38b49",
}
"""Their revisions. A recipe cannot hold them, or setting `base` would not suffice."""


@contextmanager
def naming_offline_recipes() -> Iterator[None]:
    try:
        yield
    except TextmiError as error:
        recipes = f"{option('config', 'counts')} and {option('config', 'lstm')}"
        raise TextmiError(f"{error} {recipes} need no download.") from None
