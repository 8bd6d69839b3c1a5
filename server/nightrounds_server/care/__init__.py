"""The care worklist: whom to call, what was done, and who looked."""
