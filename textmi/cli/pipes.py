"""A reader that leaves early, as `head` does, stops no work and changes no exit status."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


class _Outliving:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._or_to_nowhere():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._or_to_nowhere():
            self._stream.flush()

    @contextmanager
    def _or_to_nowhere(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


@contextmanager
def outliving_readers() -> Iterator[None]:
    out: Any = _Outliving(sys.stdout)
    errors: Any = _Outliving(sys.stderr)
    with redirect_stdout(out), redirect_stderr(errors):
        try:
            yield
        finally:
            with suppress(OSError):  # a full disk has been reported by now
                out.flush()
