"""The documentation's examples run, its tables match the code, and its links resolve."""

import json
import os
import re
import shlex
import subprocess

import pytest
import typer
from PIL import Image

from podoba import Library
from podoba.cli.main import app
from podoba.client.arguments import parse_plan_argument
from podoba.gateway.search import planner
from podoba_core.runtime.settings import Settings
from podoba_core.vision import registry
from tests.benchmarks.advice import DESCRIPTOR_ADVICE
from tests.support import shapes
from tests.support.images import (
    build_scene_view,
    encode_image,
    load_photo,
    write_image,
    write_scenes,
)
from tests.support.servers import REPOSITORY_ROOT
from tests.support.sketches import generate_outline_sketch

# The documents' paths, relative to the repository's root.
MANUAL_PAGES = sorted(f"docs/{path.name}" for path in (REPOSITORY_ROOT / "docs").glob("*.md"))
DOCUMENTS = ["README.md", *MANUAL_PAGES]
# These commands need a server or never exit, so their examples are only parsed.
PARSE_ONLY_COMMANDS = ("serve", "watch", "webhook")


def read_document(document):
    return (REPOSITORY_ROOT / document).read_text()


def extract_code_blocks(document, language):
    """Return the contents of a document's fenced code blocks in `language`."""
    return re.findall(rf"```{language}\n(.*?)```", read_document(document), re.DOTALL)


def extract_commands(document):
    """Yield the arguments of each `podoba` command in a document's shell examples."""
    for block in extract_code_blocks(document, "sh"):
        for line in block.replace(" && ", "\n").splitlines():
            if line.startswith("podoba "):
                yield [os.path.expanduser(word) for word in shlex.split(line, comments=True)[1:]]


def extract_heading_anchors(path):
    """Return the URL fragment of each heading in a Markdown file."""
    headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """The current directory, with the `photos` and `query.jpg` that the examples use."""
    monkeypatch.chdir(tmp_path)
    write_scenes(tmp_path / "photos", view_count=1)
    write_image(tmp_path / "query.jpg", load_photo())
    return tmp_path


@pytest.fixture(scope="module")
def home_directory(tmp_path_factory):
    """A directory with the files and the library that the command examples refer to."""
    directory = tmp_path_factory.mktemp("home")
    write_scenes(directory / "photos")
    for stem in ("query", "new", "fabric", "Pictures/a", "Pictures/b"):
        write_image(directory / f"{stem}.jpg", load_photo("astronaut"))
    key_image = shapes.build_shape_image("key")
    photo_with_key = load_photo("astronaut")
    photo_with_key.paste(key_image.resize((240, 220)), (20, 40))
    write_image(directory / "photo.jpg", photo_with_key)
    for stem in ("logo", "logos/key", "anything", "a", "b"):
        write_image(directory / f"{stem}.png", encode_image(key_image, "PNG"))
    for index in range(2):
        write_image(directory / f"examples/cat/{index}.jpg", build_scene_view("chelsea", index))
        write_image(directory / f"examples/dog/{index}.jpg", build_scene_view("rocket", index))
    key_mask = shapes.rasterize_outline(shapes.build_outline("key"))
    Image.fromarray(generate_outline_sketch(key_mask, 0)).save(directory / "drawing.png")
    (directory / "mine.txt").write_text(extract_code_blocks("docs/concepts.md", "text")[0])
    (directory / "ann.qrels").write_text("coffee/0.jpg 0 coffee/1.jpg 1\n")
    (directory / "bob.csv").write_text("query,image,relevance\ncoffee/0.jpg,coffee/1.jpg,yes\n")
    with Library(directory / "library") as library:
        library.index(directory / "photos")
        for disk_name in ("old-disk", "new-disk"):
            write_image(directory / disk_name / "photos/a.jpg", load_photo())
        library.collection("archive").index(directory / "old-disk", profile="fast")
    return directory


@pytest.mark.parametrize(
    ("document", "expected_output"),
    [
        ("README.md", "chelsea"),
        ("docs/python.md", "b2-front"),
        ("docs/classic.md", "a cat"),
        ("docs/feedback.md", "1 round"),
    ],
)
def test_python_example_prints_expected_output(
    working_directory, capsys, document, expected_output
):
    exec(extract_code_blocks(document, "python")[0], {})
    assert expected_output in capsys.readouterr().out.splitlines()[0]


@pytest.mark.parametrize(
    "document", [document for document in DOCUMENTS if any(extract_commands(document))]
)
def test_command_examples_succeed(home_directory, document, monkeypatch):
    monkeypatch.chdir(home_directory)
    monkeypatch.setenv("PODOBA_CACHE", str(Settings.load().cache))  # before HOME changes it
    monkeypatch.setenv("HOME", str(home_directory))
    monkeypatch.setenv("PODOBA_LIBRARY", str(home_directory / "library"))
    root_command = typer.main.get_command(app)
    for command_name, *arguments in extract_commands(document):
        if command_name in PARSE_ONLY_COMMANDS:
            root_command.commands[command_name].make_context(command_name, arguments)
        else:
            exit_status = root_command([command_name, *arguments], standalone_mode=False)
            assert not exit_status, (command_name, arguments)


def test_curl_example_finds_uploaded_image(working_directory, cluster_server):
    script = extract_code_blocks("docs/http.md", "sh")[0]
    script = script.replace("http://127.0.0.1:8420", cluster_server.url)
    script = script.replace("curl ", "curl --fail-with-body ")
    assert '"hits":[{"id":"a7"' in subprocess.check_output(["bash", "-ec", script], text=True)


def test_example_template_is_valid(working_directory, library):
    library.index("photos", profile="fast")
    definition = json.loads(extract_code_blocks("docs/feedback.md", "json")[0])
    template = library.save_template("sunset", definition)
    assert (list(template.centroid), template.label) == (["palette"], "sunset")


def test_example_plan_is_valid():
    plan = parse_plan_argument(extract_code_blocks("docs/searching.md", "json")[0])
    planner.validate_plan(plan)
    assert len(plan.stages) == 3


def test_every_descriptor_has_table_row_with_advice():
    for descriptor in registry.get_current_descriptors().values():
        if descriptor.family == "shape":
            document = "docs/shapes.md"
            row_start = f"| `{descriptor.name}` | "
        else:
            document = "docs/descriptors.md"
            row_start = f"| `{descriptor.name}` | {descriptor.family} | {descriptor.summary} |"
        row_pattern = f"{re.escape(row_start)}.*{re.escape(DESCRIPTOR_ADVICE[descriptor.name])}"
        assert re.search(row_pattern, read_document(document)), descriptor.name


def test_every_method_is_documented():
    manual_text = "".join(map(read_document, MANUAL_PAGES))
    for method in planner.list_methods(None):
        assert f"`{method.name}`" in manual_text


def test_every_setting_is_documented():
    for setting_name in Settings.model_fields:
        assert f"`PODOBA_{setting_name.upper()}`" in read_document("docs/settings.md")


def test_every_command_is_documented():
    for command in app.registered_commands:
        assert re.search(rf"`{command.name}[ `]", read_document("docs/cli.md"))


def test_relative_links_resolve_to_existing_file_and_heading():
    link_pattern = r"\]\(([\w./-]*)(?:#([\w-]+))?\)"
    for document in DOCUMENTS:
        path = REPOSITORY_ROOT / document
        for link_path, anchor in re.findall(link_pattern, path.read_text()):
            target_path = path.parent / link_path if link_path else path
            assert target_path.exists(), (document, link_path)
            if anchor:
                assert anchor in extract_heading_anchors(target_path), document
