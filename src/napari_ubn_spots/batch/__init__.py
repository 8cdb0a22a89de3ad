"""Whole experiments: from folders of images to tables, a page and a comparison."""

from .experiment import Outcome, run_batch

__all__ = ["Outcome", "run_batch"]
