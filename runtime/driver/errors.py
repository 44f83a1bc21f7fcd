"""What can go wrong with a device. Importing these loads no Vulkan."""

from vkiln.runtime.errors import Error


class NoDeviceError(Error):
    """There is no Vulkan loader, no driver, or no device that matches."""


class DriverError(Error):
    """A Vulkan call failed."""


class OutOfMemoryError(DriverError, MemoryError):
    """An allocation failed. The device can still be used."""


class DeviceLostError(DriverError):
    """The device crashed or was reset. Every later call on it fails at once."""


class ClosedError(Error):
    """A device or stream was used after it was closed."""


class WaitTimeoutError(Error, TimeoutError):
    """The work did not finish in time. It is still queued, and can be waited for again."""


class ValidationError(Error):
    """With `Device(validate=True)`, the validation layer reported an error."""

    exit_status = 1
