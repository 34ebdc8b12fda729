"""Keeping a pretrained model open between the steps of a job, so that it is loaded only once."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_KEPT: ContextVar[dict[Hashable, object] | None] = ContextVar("kept_models", default=None)


@contextmanager
def keeping_models() -> Iterator[None]:
    before = _KEPT.set({})
    try:
        yield
    finally:
        _KEPT.reset(before)


def keep_for_job(key: Hashable, model: object) -> None:
    """Holds the model until the job ends, or until another is kept under that key."""
    if (kept := _KEPT.get()) is not None:
        kept[key] = model
