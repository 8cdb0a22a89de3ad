"""The Detect spots dock: fitting a layer, and reviewing its result."""
