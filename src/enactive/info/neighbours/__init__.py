"""Exact neighbour searches in the maximum norm, on lines and circles."""
