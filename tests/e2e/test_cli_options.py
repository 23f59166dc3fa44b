"""Validation of command-line options, and the selection of a collection."""

from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from podoba import Library
from podoba.cli.main import app
from podoba_core.contracts.errors import NotFound
from tests.support.images import build_noise_image
from tests.support.processes import run_cli, run_cli_json


def test_version_option_prints_package_version():
    assert run_cli("--version").stdout == f"podoba {version('podoba')}\n"


@pytest.mark.parametrize(
    ("command", "option"),
    [
        ("restore a.tar", "--collection shop"),
        ("restore a.tar", "--collection default"),
        ("backup a.tar", "--collection shop"),
        ("drop shop --yes", "--collection other"),
        ("serve", "--collection shop"),
        ("serve", "--profile fast"),
        ("up", "--with text"),
        ("up", "--labels-from-folders"),
        ("serve photos", "--url http://127.0.0.1:1"),
        ("worker --services shape", "--collection shop"),
        ("worker --services shape", "--url http://127.0.0.1:1"),
        ("worker --services scheduler", "--lane query"),
        ("worker --services scheduler", "--processes 2"),
        ("index --with gist", "--labels-from-folders"),
        ("update a --no-labels", "--label cat"),
        ("plan mine --delete", "--save plan.json"),
        ("remove a", "--force"),
        ("watch inbox --delete", "--every 5"),
        ("webhook hook --delete", "--events job.finished"),
        ("session", "--limit 5"),
        ("session a --end", "--ask"),
        ("browse", "--map mds"),
        ("search --id a", "--feedback svm"),
        ("compare a.jpg b.jpg --using gist", "--profile fast"),
        ("decide keep a", "--level exact"),
        ("eval photos", "--rounds 3"),
        ("eval photos --task copies", "--k 5"),
        ("eval photos --task segments", "--using gist"),
        ("eval photos --task segments", "--profile fast"),
    ],
)
def test_option_without_effect_is_usage_error(command, option, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PODOBA_LIBRARY", str(tmp_path / "library"))
    if command.startswith("decide"):  # it resolves the id before it checks the option
        with Library() as library:
            library.add(build_noise_image(0), id="a", profile="fast")
    result = CliRunner().invoke(app, f"{command} {option}")
    assert result.exit_code == 2
    assert f"{option.split()[0]} does not apply" in result.stderr


def test_repeated_single_valued_option_is_usage_error():
    result = CliRunner().invoke(app, "search --color red --color blue")
    assert result.exit_code == 2
    assert "--color takes one value; got 2" in result.stderr


def test_status_with_default_collection_named_shows_only_that_collection(tmp_path):
    with Library(tmp_path) as library:
        for name in ("default", "shop"):
            library.collection(name).add(build_noise_image(0), profile="fast")
        statuses = run_cli_json("status", "--collection", "default", library=tmp_path)
    assert [status["name"] for status in statuses] == ["default"]


@pytest.fixture(scope="module")
def shop_library_directory(tmp_path_factory):
    """A library whose only collection, `shop`, has the image `a`."""
    library_directory = tmp_path_factory.mktemp("shop")
    with Library(library_directory, "shop") as library:
        library.add(build_noise_image(0), id="a", profile="fast")
    return library_directory


@pytest.mark.parametrize(
    "command",
    [
        "list --collection shoop",
        "search --id a --id b --collection shoop",
        "status --collection shoop",
        "verify --collection shoop",
        "drop shoop --yes",
    ],
)
def test_missing_collection_error_lists_existing_collections(command, shop_library_directory):
    arguments = [*command.split(), "--library", str(shop_library_directory)]
    with pytest.raises(NotFound, match=r"'shoop'.*; there are: shop$"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_missing_collection_error_in_empty_library_suggests_index(tmp_path):
    with pytest.raises(NotFound, match="; run `podoba index FOLDER` first"):
        CliRunner().invoke(app, ["list", "--library", str(tmp_path)], catch_exceptions=False)


@pytest.mark.parametrize(
    "command", ["show missing --collection shop", "index /no/such/directory --collection new"]
)
def test_other_not_found_error_lists_no_collections(command, shop_library_directory):
    arguments = [*command.split(), "--library", str(shop_library_directory)]
    with pytest.raises(NotFound) as error:
        CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "there are:" not in str(error.value)
