"""One line of progress, in a terminal or a notebook."""

from __future__ import annotations

import contextlib
import shutil
import sys
import time
from typing import Any

#: A shorter call shows nothing.
QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.25
BAR_CELLS = 20


class Progress:
    """Takes the reports of one call. ``choice`` is its ``progress`` argument."""

    def __init__(self, choice: object) -> None:
        if not (choice is None or isinstance(choice, bool) or callable(choice)):
            raise ValueError(f"`progress` {choice!r}: expected True, False or a function")
        self._choice = choice
        self._start = time.monotonic()
        self._next_draw = self._start + QUIET_SECONDS
        self._cell: Any = None
        self._drawn_length = 0

    def __call__(self, step: str, task: str, done: int, total: int) -> None:
        description = ": ".join(filter(None, [step, task])) or "starting"
        if callable(self._choice):
            self._choice(description, done, total)
            return
        now = time.monotonic()
        if self._choice is False or now < self._next_draw:
            return
        self._next_draw = now + REDRAW_SECONDS
        share = min(1.0, done / total) if total else 0.0
        bar = ("#" * int(BAR_CELLS * share)).ljust(BAR_CELLS, ".")
        self._draw(f"[{bar}] {int(100 * share):3}% {now - self._start:.0f} s  {description}")

    def forewarn(self, text: str) -> None:
        """Say that a long job is starting, unless no progress is wanted."""
        if self._choice is not False:
            self.close()
            self._write(f"note: {text}\n")

    def close(self) -> None:
        """Wipe the line."""
        if self._cell is not None:
            self._cell.update({"text/plain": ""}, raw=True)
        elif self._drawn_length:
            self._write("\r" + " " * self._drawn_length + "\r")

    def _draw(self, line: str) -> None:
        if self._cell is not None:
            self._cell.update({"text/plain": line}, raw=True)
        elif _is_notebook():
            self._cell = sys.modules["IPython.display"].display({"text/plain": line}, raw=True, display_id=True)
        elif self._choice or _is_terminal():
            # A line that wraps cannot be overwritten.
            line = line[: shutil.get_terminal_size().columns - 1].ljust(self._drawn_length)
            self._drawn_length = len(line)
            self._write("\r" + line)

    @staticmethod
    def _write(text: str) -> None:
        # A closed stderr must not cost the result.
        with contextlib.suppress(OSError, ValueError):
            print(text, end="", file=sys.stderr, flush=True)


def _is_notebook() -> bool:
    return "IPython.display" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):
        return False
