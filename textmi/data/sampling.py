"""An evenly spaced sample of texts, taken in one pass."""

from collections.abc import Callable


class EvenSample:
    """Every text, or every second, fourth, ..., whichever stays within the ceiling."""

    def __init__(self, max_size: float, size_of: Callable[[str], int] = len) -> None:
        self.texts: list[str] = []
        self._max_size, self._size_of = max_size, size_of
        self._size, self._stride, self._seen = 0, 1, 0

    def offer(self, text: str) -> None:
        if self._seen % self._stride == 0:
            self.texts.append(text)
            self._size += self._size_of(text)
        self._seen += 1
        if self._size > self._max_size:
            self.texts, self._stride = self.texts[::2], self._stride * 2
            self._size = sum(map(self._size_of, self.texts))
