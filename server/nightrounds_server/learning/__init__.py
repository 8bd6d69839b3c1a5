"""What the coordinator learns from unmasked sums, as plain functions. Experiments call these directly."""
