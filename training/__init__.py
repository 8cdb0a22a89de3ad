"""Fitting the scorers that ship in the package. Run `python -m training --help`."""
