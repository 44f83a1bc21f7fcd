"""Loads built shaders and runs them. Importing this package loads no Vulkan."""
