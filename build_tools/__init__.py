"""Turns manifests into shader libraries. Building never loads Vulkan."""
