"""The device: it keeps events, trains while idle and charging, and works out its owner's risk."""
