"""Regression that gives every point its probability of being an outlier."""
