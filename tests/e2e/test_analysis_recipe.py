"""Follows the recipe "A background task" of docs/architecture.md on a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from podoba import Library
from tests.support.images import build_noise_image

REPOSITORY = Path(__file__).parents[2]
# Prints the ids of the images that the new analysis has described.
SCRIPT = """
import json, sys
from podoba import Library

with Library(sys.argv[1]) as library:
    library.add(sys.argv[2], id="new")
    print(json.dumps(sorted(image.id for image in library.images("metadata.thumbnail_bytes>0"))))
"""


def apply_recipe(source_directory):
    recipe = (REPOSITORY / "docs/architecture.md").read_text().split("### A background task")[1]
    module, entry = re.findall(r"```py\n(.*?)```", recipe, re.DOTALL)
    (source_directory / "podoba/annotation/thumbnail_size.py").write_text(module)
    table_path = source_directory / "podoba_core/contracts/analyses.py"
    table = table_path.read_text().replace("Literal[", 'Literal["thumbnail_size", ')
    table_path.write_text(table.rstrip().removesuffix("}") + entry + "}\n")


def test_analysis_added_by_recipe_runs_on_existing_and_new_images(tmp_path):
    source_directory = tmp_path / "source"
    for package in ("services/podoba", "shared/podoba_core"):
        shutil.copytree(REPOSITORY / package, source_directory / Path(package).name)
    apply_recipe(source_directory)
    with Library(tmp_path / "library") as library:
        library.add(build_noise_image(0), id="existing", profile="fast")
    build_noise_image(1).save(tmp_path / "new.png")

    process = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path / "library", tmp_path / "new.png"],
        env=os.environ | {"PYTHONPATH": str(source_directory)},
        stdout=subprocess.PIPE,
        check=True,
    )

    assert json.loads(process.stdout) == ["existing", "new"]
