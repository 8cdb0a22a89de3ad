"""Checking and correcting a result. Nothing here needs a screen."""
