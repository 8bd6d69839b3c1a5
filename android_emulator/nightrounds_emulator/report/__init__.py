"""A trial in words, charts and one HTML page."""
