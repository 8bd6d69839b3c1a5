"""What staff may know about a study: its fleet, rounds and releases, with no count that could single anyone out."""
