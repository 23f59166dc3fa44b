"""In-memory files for Playwright's file choosers."""

from tests.support.images import encode_image


def build_file_payload(filename, content):
    """Return a Playwright `FilePayload` with `content`, which is bytes or a Pillow image."""
    buffer = content if isinstance(content, bytes) else encode_image(content)
    return {"name": filename, "mimeType": "application/octet-stream", "buffer": buffer}
