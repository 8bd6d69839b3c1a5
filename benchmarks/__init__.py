"""Each module times one kind of work beside its peer, in one run, and gives rows through `measure()`."""
