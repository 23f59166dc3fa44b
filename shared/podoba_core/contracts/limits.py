"""Fixed limits on requests, and the configurable limits on an image's size."""

from dataclasses import dataclass

from podoba_core.contracts.errors import TooLarge

MAX_UPLOAD_BATCH_SIZE = 256
MAX_RESULTS = 10_000
MAX_RERANK_CANDIDATES = 2_000
MAX_PLAN_STAGES = 8
MAX_FILTER_CONDITIONS = 64
MAX_FILTER_VALUES = 1_000
MAX_METADATA_BYTES = 32_768
MAX_METADATA_KEYS = 128
MAX_LABELS = 256
MAX_PREDICTED_LABELS = 1_000
MAX_QUERY_CHARACTERS = 1_000
MAX_TUNING_IMAGES = 600
MAX_UNFINISHED_COMPUTATIONS = 16
MAX_NAMED_ENTRIES = 64
MAX_JUDGMENTS = 1_000
MAX_JUDGED_FILES = 64
MAX_SESSIONS = 10_000
MAX_CONCEPT_FILE_CHARACTERS = 100_000
MAX_OVERVIEW_IMAGES = 5_000
MAX_CLUSTERS = 100
MAX_LISTED_FAILURES = 10_000
MAX_FORM_FIELDS = 4_096
MAX_JSON_BODY_BYTES = 4_000_000
DEFAULT_DECODE_BYTES = 2_000_000_000


@dataclass(frozen=True)
class ImageLimits:
    """Limits on one image, from the settings. Each `check_*` method raises `TooLarge`."""

    max_bytes: int
    max_pixels: int
    max_decode_bytes: int = DEFAULT_DECODE_BYTES
    wait_timeout: float | None = None  # seconds to wait for the decode budget; None is no limit

    def check_bytes(self, size: int) -> None:
        """Check a file size in bytes."""
        if size > self.max_bytes:
            raise TooLarge(
                f"the file has {size:,} bytes; "
                f"the limit is {self.max_bytes:,} (PODOBA_MAX_IMAGE_BYTES)"
            )

    def check_pixels(self, width: int, height: int) -> None:
        """Check the pixel count of an image."""
        if width * height > self.max_pixels:
            raise TooLarge(
                f"the image has {width:,} x {height:,} pixels; "
                f"the limit is {self.max_pixels:,} (PODOBA_MAX_IMAGE_PIXELS)"
            )

    def check_decode_bytes(self, size: int) -> None:
        """Check the bytes of memory that decoding an image requires."""
        if size > self.max_decode_bytes:
            raise TooLarge(
                f"decoding the image requires {size:,} bytes of memory; "
                f"the limit is {self.max_decode_bytes:,} (PODOBA_MAX_DECODE_BYTES)"
            )
