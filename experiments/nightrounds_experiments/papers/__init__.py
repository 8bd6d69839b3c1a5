"""The tables of the two papers that this project follows."""
