"""What a user is told when something fails."""

import logging

EXPECTED = (ValueError, OSError, RuntimeError, MemoryError)
"""The errors whose messages are written for users."""


def describe(error: Exception) -> str:
    """An error as one message. The traceback of an unexpected one is logged."""
    if isinstance(error, EXPECTED) and str(error):
        return str(error)
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return f"{type(error).__name__}: {error}"
