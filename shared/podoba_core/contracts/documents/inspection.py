"""Measurements of a file's full-size pixels, used to decide which duplicate is the original."""

from datetime import datetime

from podoba_core.contracts.base import Message


class AxisDetail(Message):
    """The fine detail along one image axis. Frequencies are in cycles across the whole image.

    Attributes
    ----------
    length : int
        The width or the height, in pixels.
    spectrum : list of int
        The power of the highest frequency bands, in tenths of a decibel, highest band last.
    ripples : list of int
        The frequencies at which sharpness varies periodically, which indicates resampling.
    """

    length: int
    spectrum: list[int] = []
    ripples: list[int] = []


class Inspection(Message):
    """Measurements of an image file. All but `pixels` and `frames` describe the first frame.

    Attributes
    ----------
    pixels : str
        A digest of the upright pixels of every frame.
    deep : bool
        The file has more than 8 bits per channel.
    full_palette : bool
        The file uses its whole palette, as a photo that was reduced to a palette does.
    camera, edited : bool
        The EXIF data names a camera, or an image editor.
    taken : datetime or None
        The capture time, including any fraction of a second.
    turned_by_tag : bool
        The stored pixels need the orientation tag to be displayed upright.
    profile : bool
        The file has an ICC color profile.
    steps : list of int
        A JPEG's luminance quantization table, in upright orientation.
    colour_cell : int
        A JPEG's chroma subsampling: the number of pixels that share one chroma sample.
    blocks : dict
        A few 8 x 8 luminance blocks in base64, keyed by the "x,y" of their corner.
    colour_detail : float
        The amount of fine chroma detail, which each JPEG recompression reduces.
    """

    pixels: str
    frames: int = 1
    lossless: bool = False
    deep: bool = False
    transparent: bool = False
    full_palette: bool = False
    camera: bool = False
    edited: bool = False
    taken: datetime | None = None
    turned_by_tag: bool = False
    profile: bool = False
    steps: list[int] = []
    colour_cell: int = 1
    blocks: dict[str, str] = {}
    colour_detail: float = 0
    axes: list[AxisDetail] = []
