"""The Track spots dock."""

from .widget import TracksWidget

__all__ = ["TracksWidget"]
