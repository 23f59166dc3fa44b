"""Reading of dates, captions and keywords from EXIF, IPTC and XMP metadata."""

import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any

from defusedxml import ElementTree
from PIL import ExifTags, Image, IptcImagePlugin

from podoba_core.contracts import limits
from podoba_core.contracts.api.images import FileProperties
from podoba_core.contracts.base import normalize_unicode

MAX_CAPTION_LENGTH = 4096
MAX_KEYWORD_LENGTH = 256

_RDF_LIST_ITEM = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}li"
_DUBLIN_CORE_NAMESPACE = "{http://purl.org/dc/elements/1.1/}"
_IPTC_CHARSET, _IPTC_KEYWORDS, _IPTC_CAPTION = (1, 90), (2, 25), (2, 120)
_IPTC_UTF8_MARKER = b"\x1b%G"
# These are suppressed, so that an image with corrupt metadata can still be decoded.
_CORRUPT_METADATA_ERRORS = (OSError, ValueError, SyntaxError, LookupError, TypeError, struct.error)


def _build_text_properties(captions: Iterable[str], keywords: Iterable[str]) -> FileProperties:
    """Return the first non-empty caption and the unique keywords, normalized and truncated."""

    def clean_texts(texts: Iterable[str], max_length: int) -> list[str]:
        stripped_texts = (normalize_unicode(text).strip("\0 \t\r\n")[:max_length] for text in texts)
        return list(dict.fromkeys(text for text in stripped_texts if text))

    return FileProperties(
        caption=next(iter(clean_texts(captions, MAX_CAPTION_LENGTH)), None),
        keywords=clean_texts(keywords, MAX_KEYWORD_LENGTH)[: limits.MAX_LABELS],
    )


def merge_file_properties(*sources: FileProperties) -> FileProperties:
    """Return the last of `sources`, with the keywords of all and the first non-empty caption."""
    merged = _build_text_properties(
        (source.caption or "" for source in sources),
        (keyword for source in sources for keyword in source.keywords),
    )
    return sources[-1].model_copy(update={"caption": merged.caption, "keywords": merged.keywords})


def parse_xmp_properties(packet: bytes | str) -> FileProperties:
    """Return the caption and keywords of an XMP packet, or empty properties if it is corrupt."""
    with suppress(*_CORRUPT_METADATA_ERRORS):
        root = ElementTree.fromstring(packet.rstrip(b"\0") if isinstance(packet, bytes) else packet)

        def find_texts(tag: str) -> list[str]:
            items = root.iterfind(f".//{_DUBLIN_CORE_NAMESPACE}{tag}//{_RDF_LIST_ITEM}")
            return [item.text or "" for item in items]

        return _build_text_properties(find_texts("description"), find_texts("subject"))
    return FileProperties()


def _read_iptc_properties(image: Image.Image) -> FileProperties:
    with suppress(*_CORRUPT_METADATA_ERRORS):
        fields: dict[Any, Any] = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
        encoding = "utf-8" if fields.get(_IPTC_CHARSET) == _IPTC_UTF8_MARKER else "cp1252"

        def decode_texts(tag: tuple[int, int]) -> list[str]:
            value = fields.get(tag) or []
            items = [value] if isinstance(value, bytes) else value
            return [item.decode(encoding, "replace") for item in items if item]

        return _build_text_properties(decode_texts(_IPTC_CAPTION), decode_texts(_IPTC_KEYWORDS))
    return FileProperties()


def _parse_exif_datetime(text: str) -> datetime:
    """Parse "YYYY:MM:DD HH:MM:SS", ignoring any characters after it."""
    return datetime.fromisoformat(text[:10].replace(":", "-") + text[10:19])


def read_capture_time(exif: Image.Exif) -> datetime | None:
    """Return DateTimeOriginal with its fractional seconds, or None if it is missing or invalid."""
    with suppress(*_CORRUPT_METADATA_ERRORS):
        tags = exif.get_ifd(ExifTags.IFD.Exif)
        fraction = str(tags.get(ExifTags.Base.SubsecTimeOriginal, "")).strip("\0 ")
        microseconds = int(fraction[:6].ljust(6, "0")) if fraction.isdecimal() else 0
        capture_time = _parse_exif_datetime(str(tags[ExifTags.Base.DateTimeOriginal]))
        return capture_time.replace(microsecond=microseconds)
    return None


def _read_exif_properties(exif: Image.Exif) -> FileProperties:
    caption, date = "", None
    with suppress(*_CORRUPT_METADATA_ERRORS):
        # Pillow decodes EXIF text as Latin-1, but applications write it as UTF-8.
        description = exif.get(ExifTags.Base.ImageDescription, "")
        caption = str(description).encode("latin-1").decode(errors="replace")
    with suppress(*_CORRUPT_METADATA_ERRORS):
        capture_time = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
        date = _parse_exif_datetime(str(capture_time or exif.get(ExifTags.Base.DateTime)))
    return FileProperties(caption=caption, date=date)


def read_embedded_properties(
    image: Image.Image, read_exif: Callable[[Image.Image], Image.Exif]
) -> FileProperties:
    """Return the date, caption and keywords of `image`. An XMP caption precedes IPTC and EXIF."""
    packet = image.info.get("xmp")
    xmp = parse_xmp_properties(packet) if isinstance(packet, bytes | str) else FileProperties()
    iptc = _read_iptc_properties(image)
    # Editors write the same keywords to both, and only XMP has a reliable encoding.
    if xmp.keywords:
        iptc = iptc.model_copy(update={"keywords": []})
    return merge_file_properties(xmp, iptc, _read_exif_properties(read_exif(image)))
