"""The compile of one variant. What Slang's first answer shows may call for a second, with other flags."""

from vkiln.build_tools.errors import CompileError
from vkiln.build_tools.languages.slang import bindings, flags, library, messages, packing
from vkiln.build_tools.languages.slang.files import Files
from vkiln.build_tools.languages.slang.library import Output
from vkiln.build_tools.recipe import Recipe


class Job:
    def __init__(self, recipe: Recipe, files: Files, arguments: list[str]) -> None:
        self._recipe, self.files = recipe, files
        self._arguments = [*arguments, *files.arguments()]

    def run(self, *more: str) -> Output:
        """Compile with more arguments, which later runs keep."""
        self._arguments += more
        return self._attempt()

    def only_kernel(self) -> str:
        entries = self._attempt("-skip-codegen").reflection.get("entryPoints", [])
        names = [str(entry["name"]) for entry in entries if entry.get("stage") == "compute"]
        if not names:
            raise self._error("it holds no compute entry point. Give one a [numthreads(x, y, z)] attribute.")
        if names[1:]:
            raise self._error(
                f'it holds the kernels {", ".join(names)}. Pick one with entry = "NAME" in the manifest.'
            )
        return names[0]

    def separate_bindings(self, output: Output) -> Output:
        """Shift registers that collide. With any shift, Slang silently ignores every [[vk::binding]]."""
        texts = map(self.files.sources.read, self.files.looked_at)
        has_bindings = any(bindings.EXPLICIT.search(text) for text in texts if text)
        if flags.shifts_registers(self._recipe.flags):
            if has_bindings:
                raise self._error("Slang ignores [[vk::binding]] when registers are shifted. Use only one.")
        elif not has_bindings and bindings.share_a_slot(output.reflection):
            output = self.run(*flags.DEFAULT_SHIFTS)
        if flags.ALLOW_OVERLAP not in self._recipe.flags and (problem := bindings.overlap(output.spirv)):
            raise self._error(problem)
        return output

    def pack_as_dxc(self, output: Output) -> Output:
        if not (by_gl_rules := packing.unlike_dxc(output.spirv)):
            return output
        output = self.run("-fvk-use-dx-layout")
        # A block that is the same under both rules has its offsets from the source, as with packoffset.
        unlike = packing.unlike_dxc(output.spirv)
        if doubtful := [name for name, block in unlike.items() if block != by_gl_rules.get(name)]:
            raise self._error(
                f"Slang cannot lay out {', '.join(dict.fromkeys([*by_gl_rules, *doubtful]))} as dxc does. "
                'Pad each vector to its alignment, or choose with flags = ["-fvk-use-dx-layout"] for '
                'Direct3D\'s packing or ["-fvk-use-gl-layout"] for std430 and std140.'
            )
        return output

    def _attempt(self, *more: str) -> Output:
        output = library.run([*self._arguments, *more], self.files.read)
        if not output.reflection:
            raise CompileError(messages.describe(output.log, self.files))
        return output

    def _error(self, problem: str) -> CompileError:
        return CompileError(f"{self._recipe.source}: error: {problem}")
