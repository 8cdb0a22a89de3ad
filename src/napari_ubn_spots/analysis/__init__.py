"""From spots to an answer: counts in cells, colocalisation, conditions and tracks."""
