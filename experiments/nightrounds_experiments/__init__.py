"""Learning settings side by side, and the papers' tables."""
