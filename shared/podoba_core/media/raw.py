"""Reading of camera RAW files through their embedded preview."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import BinaryIO

from PIL import ExifTags, Image, TiffImagePlugin

from podoba_core.media.memory_estimates import RAW_BYTES_PER_PIXEL

_EXIF_ORIENTATIONS_BY_LIBRAW_FLIP = {1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}


@dataclass(frozen=True)
class RawPreview:
    """The preview of a RAW file. `exif_orientation` applies if `image` has no orientation tag."""

    image: Image.Image
    exif_orientation: int | None


def may_be_raw(image: Image.Image) -> bool:
    """Return whether `image` is a TIFF whose tags suggest a RAW file.

    Most RAW formats are TIFF files whose first page is only a thumbnail.
    """
    return isinstance(image, TiffImagePlugin.TiffImageFile) and (
        ExifTags.Base.DNGVersion in image.tag_v2
        or (ExifTags.Base.Make in image.tag_v2 and ExifTags.Base.SubIFDs in image.tag_v2)
        or (ExifTags.Base.Make in image.tag_v2 and image.tag_v2.next != 0)
    )


def extract_preview(
    stream: BinaryIO, reserve_pixels: Callable[[int, int, int], None]
) -> RawPreview | None:
    """Return the embedded preview, or None if `stream` is not a RAW file.

    A file without a usable preview is demosaiced at half size. The function calls
    `reserve_pixels(width, height, bytes_per_pixel)` before it allocates pixels.
    """
    import rawpy

    stream.seek(0)
    try:
        with rawpy.imread(stream) as raw_file:
            try:
                thumbnail = raw_file.extract_thumb()
            except rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError:
                reserve_pixels(
                    raw_file.sizes.raw_width, raw_file.sizes.raw_height, RAW_BYTES_PER_PIXEL
                )
                rgb = raw_file.postprocess(half_size=True, use_camera_wb=True)
                return RawPreview(Image.fromarray(rgb), None)
            if isinstance(thumbnail.data, bytes):
                image: Image.Image = Image.open(io.BytesIO(thumbnail.data), formats=("JPEG",))
            else:
                reserve_pixels(thumbnail.data.shape[1], thumbnail.data.shape[0], 4)
                image = Image.fromarray(thumbnail.data)
            return RawPreview(image, _EXIF_ORIENTATIONS_BY_LIBRAW_FLIP.get(raw_file.sizes.flip))
    except rawpy.LibRawError:
        return None
