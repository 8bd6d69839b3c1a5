"""What a device knows of its own situation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Conditions:
    idle: bool
    charging: bool
    """On mains power. A machine with no battery is always charging, and full."""
    unmetered: bool
    battery: float = 1.0
    healthy: bool = True
    """False when too hot or short of power."""
