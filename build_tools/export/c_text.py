"""Writes users' names as C identifiers, and their text and modules as C literals."""

import codecs
import hashlib
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

Words = tuple[str, ...]

# Below C99's limit of 4,095 bytes for a string, and, once escaped, below MSVC's of 16,380 characters.
PIECE_BYTES = 4000
# Digits are escaped so that none can extend the escape before it, and `?` so that there are no trigraphs.
_ESCAPES: Any = [
    b"%c" % byte if 32 <= byte < 127 and byte not in b'"\\?01234567' else b"\\%o" % byte
    for byte in range(256)
]


def identifiers(wanted: Iterable[tuple[str, Words]], reserved: Iterable[str]) -> dict[tuple[str, Words], str]:
    """Give each kind of thing and its words an identifier.

    Those that would collide all get a suffix made from their words, so that none takes on another's meaning.
    """
    plain = {key: "_".join(map(_word, key[1])) for key in wanted}
    uses = Counter([*plain.values(), *reserved])
    return {
        key: name if uses[name] == 1 else f"{name}_{hashlib.sha256(ascii(key).encode()).hexdigest()[:8]}"
        for key, name in plain.items()
    }


def _word(text: str) -> str:
    return re.sub(r"\W", "_", re.sub(r"^-(?=\d)", "minus", text), flags=re.ASCII)


def string(text: str) -> str:
    """Octal escapes have a fixed length, and escaping `?` rules out trigraphs."""
    escaped = re.sub(rb'[^ -~]|["\\?]', lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


def pieces(data: bytes) -> list[tuple[int, str]]:
    """Cut bytes into the sizes and initialisers of adjacent arrays.

    Compilers read strings far faster than lists of numbers, but limit their length and end each with a zero.
    So the cuts are made after zero bytes, of which SPIR-V has many, and the terminator stands for that byte.
    """
    found, start = [], 0
    while start < len(data):
        end = data.rfind(0, start, start + PIECE_BYTES) + 1
        if end:
            escaped, _ = codecs.charmap_encode(data[start : end - 1].decode("latin-1"), "strict", _ESCAPES)
            found.append((end - start, f'"{escaped.decode()}"'))
        else:
            end = min(start + PIECE_BYTES, len(data))
            found.append((end - start, f"{{{','.join(map(str, data[start:end]))}}}"))
        start = end
    return found
