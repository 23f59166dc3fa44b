"""SHA-256 hashes of file contents."""

import hashlib
from typing import Any, BinaryIO


def hash_stream(stream: BinaryIO) -> str:
    """Return the hexadecimal SHA-256 of the whole stream, and rewind the stream."""
    readable: Any = stream  # `file_digest` requires `readinto`, which `BinaryIO` does not declare
    stream.seek(0)
    digest = hashlib.file_digest(readable, "sha256").hexdigest()
    stream.seek(0)
    return digest


def hash_file(path: str | bytes) -> str | None:
    """Return the file's SHA-256, or None if it cannot be read."""
    try:
        with open(path, "rb") as stream:
            return hash_stream(stream)
    except OSError:
        return None
