"""The key holder: it opens sealed seeds, and tells the coordinator only the summed mask of a large enough group."""
