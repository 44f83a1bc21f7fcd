"""The cooperative matrix products that a device offers, and whether a module keeps to them."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from vkiln.runtime.driver.api import NULL, Handle, check, ffi, lib
from vkiln.runtime.spirv.matrices import ACCUMULATOR, SUBGROUP, WORKGROUP, A, B, Matrix, Product

_COMPONENTS = dict(enumerate(["f16", "f32", "f64", "s8", "s16", "s32", "s64", "u8", "u16", "u32", "u64"]))
_COMPONENTS |= {1000141000: "bf16", 1000491002: "f8", 1000491003: "f8"}
# By feature: the query, its struct's sType, and the number of 32-bit members after pNext.
_QUERIES = {
    "cooperativeMatrix": ("PropertiesKHR", 1000506001, 9),
    "cooperativeMatrixFlexibleDimensions": ("FlexibleDimensionsPropertiesNV", 1000593001, 10),
    "cooperativeMatrixNV": ("PropertiesNV", 1000249001, 8),
}
_HEADER_WORDS = ffi.sizeof("VkBaseOutStructure") // 4
_SCOPES = {SUBGROUP: "a subgroup", WORKGROUP: "a workgroup"}


class MatrixOffer(NamedTuple):
    """One product that a device offers. `types` are those of A, B, the accumulator and the result."""

    m: int
    n: int
    k: int
    types: tuple[str, ...]
    scope: int = SUBGROUP
    saturating: bool = False
    largest: int = 0  # if not 0, any multiples of m, n and k are offered, up to this
    invocations: int = 0  # the size that a workgroup must have, in that scope
    is_nv: bool = False  # for VK_NV_cooperative_matrix

    def __str__(self) -> str:
        shape = f"{'multiples of ' if self.largest else ''}{self.m}×{self.n}×{self.k}"
        scope = f" in a workgroup of {self.invocations}" if self.invocations else ""
        return f"{shape} of {_product_types(self.types, self.saturating)}{scope}"

    def takes(self, matrix: Matrix, position: int) -> bool:
        """Whether a matrix of either sign fits as A (0), B (1), the accumulator (2) or the result (3)."""
        steps = [(self.m, self.k), (self.k, self.n), (self.m, self.n), (self.m, self.n)][position]
        return (
            matrix.scope == self.scope
            and matrix.use == (None if self.is_nv else min(position, ACCUMULATOR))
            and matrix.type.replace("s", "u") == self.types[position].replace("s", "u")
            and all(
                size == step or (0 < size <= self.largest and size % step == 0)
                for size, step in zip((matrix.rows, matrix.columns), steps, strict=True)
            )
        )

    def multiplies(self, product: Product) -> bool:
        a, b, c, result = ((matrix.rows, matrix.columns) for matrix in product.matrices)
        return (
            product.saturating == self.saturating
            and a[1] == b[0]
            and (a[0], b[1]) == c == result
            and tuple(matrix.type for matrix in product.matrices) == self.types
            and all(self.takes(matrix, position) for position, matrix in enumerate(product.matrices))
        )


def query_offers(
    instance: Handle, physical: Handle, features: Collection[str], largest: int
) -> list[MatrixOffer]:
    """List a device's products. `largest` is its limit on flexible dimensions."""
    offers = []
    for feature in filter(features.__contains__, _QUERIES):
        for m, n, k, a, b, c, result, *rest in _query(instance, physical, *_QUERIES[feature]):
            offer = MatrixOffer(m, n, k, tuple(_COMPONENTS.get(kind, "other") for kind in (a, b, c, result)))
            if feature == "cooperativeMatrixNV":
                offer = offer._replace(scope=rest[0], is_nv=True)
            else:
                offer = offer._replace(saturating=bool(rest[0]), scope=rest[1])
            if feature == "cooperativeMatrixFlexibleDimensions":
                offer = offer._replace(largest=largest, invocations=rest[2] * (offer.scope == WORKGROUP))
            offers.append(offer)
    return offers


def _query(instance: Handle, physical: Handle, name: str, struct_type: int, members: int) -> list[list[int]]:
    """Return each struct's members. They are read as words, as the `vulkan` package lacks the newest."""
    address = lib.vkGetInstanceProcAddr(instance, f"vkGetPhysicalDeviceCooperativeMatrix{name}".encode())
    if address == NULL:
        return []
    function, count = ffi.cast("int(*)(void*, uint32_t*, uint32_t*)", address), ffi.new("uint32_t*")
    check(function(physical, count, NULL), "listing cooperative matrices")
    blank = [struct_type] + [0] * (_HEADER_WORDS - 1 + members + members % 2)
    words = ffi.new("uint32_t[]", blank * count[0])
    check(function(physical, count, words), "listing cooperative matrices")
    starts = range(_HEADER_WORDS, len(blank) * count[0], len(blank))
    return [list(words[start : start + members]) for start in starts]


def unsupported(
    matrices: Sequence[Matrix], products: Sequence[Product], offers: Sequence[MatrixOffer]
) -> Iterator[str]:
    """Describe each product and matrix that is not among the offers."""
    for product in products:
        if not any(offer.multiplies(product) for offer in offers):
            a, b, *_ = product.matrices
            types = _product_types([matrix.type for matrix in product.matrices], product.saturating)
            yield f"a {a.rows}×{b.columns}×{a.columns} cooperative matrix product of {types} {_scope(a)}"
    for matrix in matrices:
        if not any(offer.takes(matrix, position) for offer in offers for position in range(4)):
            use = {A: " as A", B: " as B", ACCUMULATOR: " as an accumulator", None: ""}.get(matrix.use, "")
            shape = f"{matrix.rows}×{matrix.columns}"
            yield f"a {shape} cooperative matrix of {matrix.type}{use} {_scope(matrix)}"


def _product_types(types: Sequence[str], saturating: bool) -> str:
    return "{}·{}+{}→{}".format(*types) + (", saturating," if saturating else "")


def _scope(matrix: Matrix) -> str:
    return f"in {_SCOPES.get(matrix.scope, f'scope {matrix.scope}')}"
