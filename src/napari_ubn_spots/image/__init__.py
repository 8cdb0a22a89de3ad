"""From an array to standardised frames: axes, valid pixels and noise."""
