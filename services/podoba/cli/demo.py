"""The demo of `make run`: scikit-image's sample photos, edited copies, and an example search."""

import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from podoba.client.library import Library

DEMO_PHOTO_FILENAMES = (
    "astronaut.png brick.png camera.png chelsea.png coffee.png coins.png grass.png gravel.png "
    "hubble_deep_field.jpg ihc.png moon.png motorcycle_left.png motorcycle_right.png page.png "
    "retina.jpg rocket.jpg text.png"
)


def find_demo_photos() -> list[Path]:
    """Return the paths of the sample photos in the installed scikit-image package."""
    package_spec = find_spec("skimage")
    if package_spec is None or package_spec.origin is None:
        raise SystemExit("the demo photos require scikit-image: install podoba's `demo` extra")
    data_directory = Path(package_spec.origin).parent / "data"
    return [data_directory / filename for filename in DEMO_PHOTO_FILENAMES.split()]


def _draw_caption(image: Image.Image) -> Image.Image:
    position = image.width // 2, image.height * 9 // 10
    ImageDraw.Draw(image).text(position, "Good morning", anchor="mm", font_size=36, stroke_width=1)
    return image


# Edited copies, so that the demo has duplicates to find. Each key is a file stem, PHOTO-EDIT.
DEMO_EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "astronaut-cropped": lambda image: image.crop((40, 10, 440, 370)),
    "astronaut-grey": ImageOps.grayscale,
    "chelsea-mirrored": ImageOps.mirror,
    "chelsea-small": lambda image: ImageOps.scale(image, 0.6),
    "coffee-captioned": _draw_caption,
    "coffee-cropped": lambda image: image.crop((70, 10, 530, 370)),
    "rocket-framed": lambda image: ImageOps.expand(image, 24, "white"),
}


def copy_demo_photos(output_directory: Path) -> None:
    """Copy the sample photos to `output_directory`, and write the edited copies that it lacks."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for photo_path in find_demo_photos():
        shutil.copy2(photo_path, output_directory)
        for copy_stem, apply_edit in DEMO_EDITS.items():
            copy_path = output_directory / f"{copy_stem}.jpg"
            if copy_stem.startswith(f"{photo_path.stem}-") and not copy_path.exists():
                apply_edit(Image.open(photo_path).convert("RGB")).save(copy_path, quality=85)


def run_demo_search() -> None:
    """Print and run a `podoba search` command for an image of the default library, if any."""
    with Library() as library:
        sources = [image.source for image in islice(library.images("state=ready"), 100)]
    if not sources:
        return
    # The demo's only stereo pair is its best example of images that are similar but not copies.
    query = next((source for source in sources if "motorcycle_left" in source), sources[0])
    arguments = ["search", query, "--limit", "5"]
    print(f"\n$ podoba {shlex.join(arguments)}", flush=True)
    subprocess.run([sys.executable, "-m", "podoba", *arguments], check=True)
    print()


if __name__ == "__main__":
    if sys.argv[1] == "--search":
        run_demo_search()
    else:
        copy_demo_photos(Path(sys.argv[1]))
