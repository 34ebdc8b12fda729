"""Progress bars on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(
    label: str, unit: str, items: Iterable[Any] | None = None, **options: Any
) -> "tqdm[Any]":
    """Silent for quick work. In a log file it writes twice a minute."""
    on_screen = sys.stderr.isatty()
    return tqdm(
        items,
        desc=label,
        unit=f" {unit}",
        unit_scale=True,
        leave=not on_screen,
        delay=1 if on_screen else 30,
        mininterval=0.2 if on_screen else 30,
        maxinterval=60,
        **options,
    )
