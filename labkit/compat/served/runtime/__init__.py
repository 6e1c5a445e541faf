"""What `mindspore.runtime`, `hal` and `device_context` tell of a device, and do to it."""
