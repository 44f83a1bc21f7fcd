"""The Vulkan objects behind a device, one to a file."""
