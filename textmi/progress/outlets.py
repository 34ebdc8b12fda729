"""Where the line of progress goes: a terminal, a notebook or a log."""

from typing import Any, Protocol, TextIO

from tqdm import tqdm


class Outlet(Protocol):
    pause_seconds: float

    def show(self, line: str) -> None: ...

    def clear(self) -> None: ...


class Log:
    pause_seconds = 30.0

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, line: str) -> None:
        print(line, file=self._stream, flush=True)

    def clear(self) -> None:
        """A log keeps its lines."""


class Terminal:
    """tqdm cuts the line to the width, and rewrites it in place."""

    pause_seconds = 1.0

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._bar: Any = None

    def show(self, line: str) -> None:
        if self._bar is None:
            self._bar = tqdm(
                desc=line, bar_format="{desc}", file=self._stream, leave=False, dynamic_ncols=True
            )
        else:
            self._bar.set_description_str(line)

    def clear(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


class Notebook:
    """It replaces one output, so that a saved notebook does not keep every state of the line."""

    pause_seconds = 1.0

    def __init__(self) -> None:
        self._output: Any = None

    def show(self, line: str) -> None:
        from IPython.display import display

        if self._output is None:
            self._output = display({"text/plain": line}, raw=True, display_id=True)
        else:
            self._output.update({"text/plain": line}, raw=True)

    def clear(self) -> None:
        if self._output is not None:
            self._output.update({"text/plain": ""}, raw=True)
            self._output = None


def outlet_for(stream: TextIO) -> Outlet:
    if type(stream).__module__.startswith("ipykernel"):
        return Notebook()
    return Terminal(stream) if stream.isatty() else Log(stream)
