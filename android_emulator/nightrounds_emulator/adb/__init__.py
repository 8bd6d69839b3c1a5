"""Drives the sample app on Android emulators and phones, through adb."""
