"""The Vulkan objects behind a device. `engine.py` puts them together."""
