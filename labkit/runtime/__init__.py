"""Process-wide settings, the device, dtypes, seeds and argument checks."""
