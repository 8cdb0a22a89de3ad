"""The Outlier regression dock widget."""

from .widget import OutlierWidget

__all__ = ["OutlierWidget"]
