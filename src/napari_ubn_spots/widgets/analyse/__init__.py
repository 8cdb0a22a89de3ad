"""The docks that turn spots into an answer."""
