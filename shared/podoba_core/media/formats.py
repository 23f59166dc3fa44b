"""Detection of image formats by file suffix and by content."""

import re
from functools import cache
from typing import BinaryIO

from PIL import Image, UnidentifiedImageError

SUPPORTED_FORMAT_NAMES = "JPEG, PNG, WebP, GIF, BMP, TIFF, HEIC, AVIF, JPEG 2000, PNM or camera RAW"

# An explicit list, because some of Pillow's other plugins run external programs.
_PILLOW_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_SIGNATURE_PATTERN = re.compile(
    rb"(?P<PNG>\x89PNG\r\n\x1a\n)|(?P<GIF>GIF8[79]a)|(?P<WEBP>RIFF....WEBP)"
    rb"|(?P<AVIF>....ftypavi[fs])|(?P<HEIF>....ftyp(?:he[iv][cxms]|m[is]f1))",
    re.DOTALL,
)


def _parse_suffixes(extensions: str) -> frozenset[str]:
    return frozenset(f".{extension}" for extension in extensions.split())


CAMERA_SUFFIXES = _parse_suffixes("jpg jpeg jpe heic heif hif")
RAW_SUFFIXES = _parse_suffixes(
    "3fr arw cr2 cr3 crw dcr dng erf iiq kdc mef mos mrw nef nrw orf pef raf rw2 rwl sr2 srf srw"
)
IMAGE_SUFFIXES = (
    CAMERA_SUFFIXES
    | RAW_SUFFIXES
    | _parse_suffixes("jfif mpo png apng webp gif bmp tif tiff avif jp2 j2k ppm pgm pbm pnm")
)
# Videos and images that cannot be decoded. A scan counts them, so that users notice the omission.
UNSUPPORTED_SUFFIXES = _parse_suffixes(
    "3gp avi flv m2ts m4v mkv mov mp4 mpeg mpg mts webm wmv jxl psd svg xcf"
)
# Partial downloads, backups and camera previews are skipped even if they contain an image.
IGNORED_SUFFIXES = _parse_suffixes("part partial crdownload download tmp bak thm xmp lrprev")


@cache
def _register_heif_plugin() -> None:
    import pi_heif

    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def match_signature(header: bytes) -> str | None:
    """Return the format of `header` if its plugin may allocate much memory when opening a file."""
    match = _SIGNATURE_PATTERN.match(header)
    return match.lastgroup if match else None


def open_image(stream: BinaryIO) -> Image.Image:
    """Open an image without loading its pixels. The format is detected from the content."""
    try:
        return Image.open(stream, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        _register_heif_plugin()
        return Image.open(stream, formats=("HEIF",))


def get_format_name(image: Image.Image) -> str:
    """Return the lowercase format name. MPO, a JPEG with additional images, is "jpeg"."""
    return "jpeg" if image.format == "MPO" else (image.format or "").lower()


def is_image_file(path: str) -> bool:
    """Return whether the content of a file with an unknown suffix is a supported image."""
    try:
        with open(path, "rb") as stream:
            if match_signature(stream.read(16)):
                return True
            # An ordinary text file can also begin with a two-character PNM signature.
            return open_image(stream).format != "PPM"
    except OSError, ValueError, RuntimeError, EOFError:
        return False
