"""Figures, the replay and the HTML page."""
