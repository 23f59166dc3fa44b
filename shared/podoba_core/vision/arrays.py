"""The NumPy array type alias that the vision modules use in annotations."""

from typing import Any

from numpy.typing import NDArray

type Array = NDArray[Any]
