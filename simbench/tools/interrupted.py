"""Ctrl-C or SIGTERM, as the caller of a command's function sees it."""

from typing import Any, NoReturn

from simbench.api.errors import SimbenchError


class Interrupted(KeyboardInterrupt):
    """Raised once any tool is safe, and the files say how far the work came."""

    def __init__(self, reason: str, result: Any) -> None:
        super().__init__(reason)
        self.result = result


def raise_interrupt(error: SimbenchError) -> NoReturn:
    """Makes SIGTERM end the work as Ctrl-C does."""
    raise KeyboardInterrupt
