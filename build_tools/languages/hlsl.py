"""HLSL, which Slang's compiler reads too."""

from vkiln.build_tools.languages.slang import Slang


class Hlsl(Slang):
    name, title, suffixes = "hlsl", "HLSL", (".hlsl",)
    packs_as_dxc = True
    macros = ("__spirv__",)  # as in dxc: portable sources test it before they use Vulkan's attributes


LANGUAGE = Hlsl()
