"""Emulated phones on a virtual clock, field trials and the adb driver."""
