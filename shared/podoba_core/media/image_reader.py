"""Opening of image files, with limit checks and memory reservation before a codec allocates."""

import io
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, BinaryIO

from PIL import Image, UnidentifiedImageError

from podoba_core.contracts.errors import BadImage
from podoba_core.contracts.limits import ImageLimits
from podoba_core.media import formats, memory_estimates, raw
from podoba_core.media.memory_budget import DECODE_BUDGET, RequireBytes

# The exceptions that the codecs raise for corrupt data.
CORRUPT_DATA_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    struct.error,
)
# An AVIF grid's tile may be larger than the image.
_MIN_AVIF_FRAME_PIXELS = 1024 * 1024

type _SizeCheck = Callable[[int, int], None]
_size_check: ContextVar[_SizeCheck | None] = ContextVar("size_check", default=None)
_pillow_size_check = Image._decompression_bomb_check


def _check_size(size: tuple[int, int], *arguments: Any, **options: Any) -> None:
    """Run the current context's size check, or Pillow's if there is none."""
    if check := _size_check.get():
        check(*size)
    else:
        _pillow_size_check(size, *arguments, **options)


# `ImageLimits` replaces Pillow's pixel limit, which would reject ordinary panoramas.
Image.MAX_IMAGE_PIXELS = None
# The GIF and WebP plugins allocate a canvas in `open` and `seek`, preceded only by this call.
Image._decompression_bomb_check = _check_size


@contextmanager
def _guard_canvas_allocation(
    limits: ImageLimits, require_bytes: RequireBytes, bytes_per_pixel: int
) -> Iterator[None]:
    """Check the limits and reserve memory whenever Pillow is about to allocate a canvas."""

    def check_canvas_size(width: int, height: int) -> None:
        limits.check_pixels(width, height)
        require_bytes(memory_estimates.BASE_BYTES + width * height * bytes_per_pixel)

    token = _size_check.set(check_canvas_size)
    try:
        yield
    finally:
        _size_check.reset(token)


@dataclass(frozen=True)
class _BoundedAvifDecoder:
    """Rejects an AV1 frame larger than the container declares, which libavif would scale down."""

    decoder: Any
    max_pixels: int

    def get_frame(self, index: int, _: int) -> Any:
        """Decode a frame with `max_pixels` in place of the limit that Pillow passes."""
        return self.decoder.get_frame(index, self.max_pixels)


@dataclass(frozen=True)
class OpenedImage:
    """An image whose pixels are not loaded yet. Call `reserve_memory` before loading them."""

    image: Image.Image
    preview: raw.RawPreview | None
    _stream: BinaryIO | None
    _file_bytes: int
    _limits: ImageLimits
    _require_bytes: RequireBytes

    def reserve_memory(self, working_bytes: int, full_size: tuple[int, int] | None = None) -> None:
        """Reserve the memory to load the current frame, plus `working_bytes`.

        `full_size` is the (width, height) before `Image.draft`, if that was called.
        """
        load_bytes = memory_estimates.estimate_load_bytes(self.image, self._stream, full_size)
        self._require_bytes(self._file_bytes + load_bytes + working_bytes)

    def seek_frame(self, index: int) -> None:
        """Seek to frame `index`, after reserving any canvas that seeking allocates."""
        has_canvas = self.image.format in ("GIF", "PNG")
        bytes_per_pixel = memory_estimates.ANIMATION_BYTES_PER_PIXEL if has_canvas else 0
        with _guard_canvas_allocation(self._limits, self._require_bytes, bytes_per_pixel):
            _check_size(self.image.size)
            self.image.seek(index)


def _open_with_pillow(
    stream: BinaryIO, file_size: int, limits: ImageLimits, require_bytes: RequireBytes
) -> Image.Image | None:
    """Open the image, or return None if Pillow does not recognize it."""
    header = memory_estimates.read_header(stream)
    format_name = formats.match_signature(header)
    require_bytes(memory_estimates.estimate_file_bytes(format_name, file_size))
    canvas_bytes_per_pixel = {"GIF": 1, "PNG": 4}.get(format_name or "", 0)
    with _guard_canvas_allocation(limits, require_bytes, canvas_bytes_per_pixel):
        if format_name == "PNG":  # an animation's disposal area is allocated with no size check
            if header[12:16] != b"IHDR":
                return None
            _check_size(struct.unpack_from(">II", header, 16))
        try:
            image: Any = formats.open_image(stream)
        except UnidentifiedImageError:
            return None
    if image.format == "AVIF":
        max_pixels = max(_MIN_AVIF_FRAME_PIXELS, (image.width + 128) * (image.height + 128))
        image._decoder = _BoundedAvifDecoder(image._decoder, max_pixels)
    return image  # type: ignore[no-any-return]


def _open_image(
    stream: BinaryIO, file_size: int, limits: ImageLimits, require_bytes: RequireBytes
) -> OpenedImage:
    """Open the preview of a RAW file, or the image of any other supported file."""
    image = _open_with_pillow(stream, file_size, limits, require_bytes)
    if image is None or raw.may_be_raw(image):
        file_bytes = memory_estimates.estimate_file_bytes("RAW", file_size)

        def reserve_pixels(width: int, height: int, bytes_per_pixel: int) -> None:
            limits.check_pixels(width, height)
            require_bytes(file_bytes + width * height * bytes_per_pixel)

        require_bytes(file_bytes)
        if preview := raw.extract_preview(stream, reserve_pixels):
            limits.check_pixels(*preview.image.size)
            preview_stream = getattr(preview.image, "fp", None)
            return OpenedImage(
                preview.image, preview, preview_stream, file_bytes, limits, require_bytes
            )
    if image is None:
        raise BadImage(
            f"not an image that Podoba reads ({formats.SUPPORTED_FORMAT_NAMES}), "
            "or its header is corrupt"
        )
    limits.check_pixels(*image.size)
    file_bytes = memory_estimates.estimate_file_bytes(image.format, file_size)
    return OpenedImage(image, None, stream, file_bytes, limits, require_bytes)


def read_image[Result](
    stream: BinaryIO, limits: ImageLimits, read: Callable[[OpenedImage], Result]
) -> Result:
    """Open the image in `stream`, and return the result of `read`, within the decode budget.

    If the memory is not available, `read` is aborted and called again once it is.

    Raises
    ------
    BadImage
        If the file is empty, corrupt, or in an unsupported format.
    TooLarge
        If the file exceeds one of `limits`.
    Busy
        If the memory is not available within `limits.wait_timeout`.
    """
    file_size = stream.seek(0, io.SEEK_END)
    if not file_size:
        raise BadImage("the file is empty")
    limits.check_bytes(file_size)

    def open_and_read(require_bytes: RequireBytes) -> Result:
        stream.seek(0)
        opened_image = _open_image(stream, file_size, limits, require_bytes)
        try:
            return read(opened_image)
        finally:
            # Frees the pixels and the decoder even if a traceback or a cycle refers to the image.
            # `close` would close `stream`, and keep the decoder.
            vars(opened_image.image).clear()

    try:
        return DECODE_BUDGET.run_within_budget(limits, open_and_read)
    except CORRUPT_DATA_ERRORS as error:
        if isinstance(error, OSError) and error.errno and error.strerror != "Invalid argument":
            raise  # an I/O error, not a corrupt file
        raise BadImage(f"the image is damaged or cut short: {error}") from error
