"""The parts that every dock is built from."""
