"""What every part shares: the study, the bundle, wire messages, masking, metrics and logs."""
