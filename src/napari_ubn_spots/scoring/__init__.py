"""The fitted scorers, and the interval of a count that follows from their probabilities."""
