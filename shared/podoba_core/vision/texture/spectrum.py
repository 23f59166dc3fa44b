"""Fourier spectra of images, and oriented filters that are applied in the frequency domain.

Frequencies are in cycles per pixel. Orientation 0 responds to vertical stripes, and the stripes
rotate clockwise as the orientation increases.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from podoba_core.vision.arrays import Array
from podoba_core.vision.image import Picture

# Images are cropped to multiples of this many pixels, so that their sides halve evenly and a few
# cached filter banks cover all image sizes.
SIDE_MULTIPLE = 16
FILTER_BANK_CACHE_SIZE = 16

_SPECTRUM_CACHE: WeakKeyDictionary[Picture, Array] = WeakKeyDictionary()


def _crop_to_side_multiple(gray: Array) -> Array:
    """Return the float32 central crop of `gray` whose sides are multiples of `SIDE_MULTIPLE`."""
    height, width = (side - side % SIDE_MULTIPLE for side in gray.shape)
    top, left = (gray.shape[0] - height) // 2, (gray.shape[1] - width) // 2
    return gray[top : top + height, left : left + width].astype(np.float32)


def compute_spectrum(gray: Array) -> Array:
    """Return the (h, w) complex64 spectrum of the periodic component of a float32 image.

    The spectrum is divided by the pixel count, and its DC term is zero. In the plain transform,
    the discontinuities between opposite borders would appear as horizontal and vertical edges.
    See Moisan, "Periodic plus smooth image decomposition", JMIV 39, 2011.
    """
    # The periodic Laplacian of that component equals the image's Laplacian within its borders.
    laplacian = cv2.Laplacian(gray, cv2.CV_32F, borderType=cv2.BORDER_REPLICATE)
    laplacian_spectrum = cv2.dft(laplacian, flags=cv2.DFT_COMPLEX_OUTPUT | cv2.DFT_SCALE)
    vertical_gains, horizontal_gains = (
        (-4 * np.sin(np.pi * np.fft.fftfreq(side)) ** 2).astype(np.float32) for side in gray.shape
    )
    laplacian_gains = vertical_gains[:, None] + horizontal_gains
    laplacian_gains[0, 0] = np.inf
    return np.asarray(laplacian_spectrum.view(np.complex64)[..., 0] * (1 / laplacian_gains))


def get_texture_spectrum(image: Picture) -> Array:
    """Return the spectrum of the cropped `image.texture_gray`, computing it once per image."""
    if image not in _SPECTRUM_CACHE:
        _SPECTRUM_CACHE[image] = compute_spectrum(_crop_to_side_multiple(image.texture_gray))
    return _SPECTRUM_CACHE[image]


def build_polar_grid(shape: tuple[int, ...], orientation_count: int) -> tuple[Array, Array]:
    """Return the polar coordinates of the bins of a spectrum whose `shape` is (h, w).

    Returns
    -------
    frequencies : (h, w) array
        The radial frequency of each bin.
    angle_offsets : (orientation_count, h, w) array
        The angle of each bin relative to each orientation, in radians from -pi to pi.
    """
    frequency_x, frequency_y = np.meshgrid(np.fft.fftfreq(shape[1]), np.fft.fftfreq(shape[0]))
    orientations = np.pi * np.arange(orientation_count)[:, None, None] / orientation_count
    angles = np.arctan2(frequency_y, frequency_x)
    angle_offsets = (angles - orientations + np.pi) % (2 * np.pi) - np.pi
    return np.hypot(frequency_x, frequency_y), angle_offsets


def _compute_window_indices(
    center_frequencies: Array, spectrum_side: int, window_side: int
) -> Array:
    """Return (k, window_side) bin indices along one axis, in FFT order around k centers."""
    center_indices = np.rint(center_frequencies[:, None] * spectrum_side).astype(int)
    offsets = np.fft.ifftshift(np.arange(window_side) - window_side // 2)
    return np.asarray((center_indices + offsets) % spectrum_side)


@dataclass(frozen=True, eq=False)
class WindowedFilters:
    """The k filters of one scale, each cropped to a window around its passband.

    The inverse transform of a window is a subsampled response, and is proportionally cheaper.

    Attributes
    ----------
    bin_indices : (k, h, w) or (1, h, w) array
        The flat index in the full spectrum of each bin of the windows.
    gains : (k, h, w) float32 array
        The transfer functions within the windows.
    """

    bin_indices: Array
    gains: Array

    @classmethod
    def from_gains(
        cls, gains: Array, window_shape: tuple[int, int], center_frequencies: Array
    ) -> WindowedFilters:
        """Crop (k, H, W) transfer functions to windows of `window_shape`.

        `center_frequencies` is (k,) or (1,) complex, as horizontal + i * vertical. A nonzero
        center changes the phase of the response, but not its magnitude.
        """
        filter_count, height, width = gains.shape
        rows = _compute_window_indices(center_frequencies.imag, height, window_shape[0])
        columns = _compute_window_indices(center_frequencies.real, width, window_shape[1])
        bin_indices = rows[:, :, None] * width + columns[:, None]
        filter_indices = np.arange(filter_count)[:, None, None]
        window_gains = gains.reshape(filter_count, -1)[filter_indices, bin_indices]
        # Tiny gains are set to zero, since denormal numbers would slow down every transform.
        return cls(bin_indices, np.where(window_gains > 1e-6, window_gains, 0).astype(np.float32))

    def compute_responses(self, spectrum: Array) -> Array:
        """Filter a `compute_spectrum` result; return (k, h, w) complex64 in gray levels."""
        responses = spectrum.take(self.bin_indices) * self.gains
        for response in responses.view(np.float32).reshape(*responses.shape, 2):
            cv2.idft(response, response)  # in place
        return np.asarray(responses)
