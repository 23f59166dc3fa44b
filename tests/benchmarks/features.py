"""Benchmark each kind of request, on 1,000 and 100,000 images, through each interface."""

import shlex
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from podoba import Client, Library
from tests.benchmarks import page, synthetic
from tests.benchmarks.common import (
    list_image_files,
    measure_median_ms,
    measure_seconds,
    print_table,
)
from tests.support import shapes
from tests.support.processes import PodobaServer, run_cli
from tests.support.sketches import generate_outline_sketch

LARGE_IMAGE_COUNT = 100_000
# The large library's template is saved, and applied, while it has only this many images.
INITIAL_IMAGE_COUNT = 500
SESSION_HIT_COUNT = 20
BROWSE_RUN_COUNT = 3
COMMAND_RUN_COUNT = 2
TEMPLATE_NAME = "t"
SILHOUETTE_FILE, SKETCH_FILE = "silhouette.png", "sketch.png"


class Query(NamedTuple):
    """A query image, a feedback session that was started with it, and that session's hits."""

    path: Path
    session_id: str
    hit_ids: list[str]


class Request(NamedTuple):
    """One request, as a call of the Python API and as a command line.

    `call` takes a `Library` or `Client`, and a `Query`. `command` may contain the placeholders
    {image}, {session_id} and {nearest_id}.
    """

    call: Callable[..., object]
    command: str


def build_search_request(*, by_image, **options):
    """Return a search with `options`, which also passes the query image if `by_image` is true."""
    flags = " ".join(f"--{option} {shlex.quote(value)}" for option, value in options.items())
    return Request(
        lambda collection, query: collection.search(query.path if by_image else None, **options),
        f"search {{image}} {flags}" if by_image else f"search {flags}",
    )


def submit_feedback(collection, query):
    """Judge the session's hits as relevant and irrelevant alternately, and rank again."""
    relevant_ids, irrelevant_ids = query.hit_ids[::2], query.hit_ids[1::2]
    collection.mark(query.session_id, relevant_ids, irrelevant_ids, limit=SESSION_HIT_COUNT)


REQUESTS = {
    "search by an id": Request(
        lambda collection, query: collection.search(id=query.hit_ids[0]),
        "search --id {nearest_id}",
    ),
    "search by a photo": build_search_request(by_image=True),
    "search by words": build_search_request(by_image=False, text="a horse in a field"),
    "search by a box": build_search_request(by_image=True, box="20,20,80,80"),
    "search by regions": build_search_request(by_image=True, regions="1 and not 2"),
    "search by arrangement": build_search_request(by_image=False, arrangement="sky above green"),
    "search by colours": build_search_request(by_image=False, color="red=60%,white"),
    "search by a concept": build_search_request(by_image=False, concept="sky and grass"),
    "search by a template": build_search_request(by_image=False, template=TEMPLATE_NAME),
    "search by a sketch": build_search_request(by_image=False, sketch=SKETCH_FILE),
    **{
        f"plan `{plan}`": build_search_request(by_image=True, plan=plan)
        for plan in ("fast", "classic", "auto", "regions", "verified")
    },
    "plan `shape`": Request(
        lambda collection, _: collection.search(SILHOUETTE_FILE, plan="shape"),
        f"search {SILHOUETTE_FILE} --plan shape",
    ),
    "a round of feedback": Request(submit_feedback, "session {session_id} --unlike {nearest_id}"),
    "check": Request(lambda collection, query: collection.check(query.path), "check {image}"),
    "annotate": Request(
        lambda collection, query: collection.annotate(query.path), "annotate {image}"
    ),
    "segment": Request(lambda collection, query: collection.segment(query.path), "segment {image}"),
    "browse": Request(lambda collection, _: collection.browse(), "browse"),
    "status": Request(lambda collection, _: collection.status(), "status"),
    "list duplicates": Request(lambda collection, _: collection.duplicates(), "duplicates"),
}


def create_query(library, path):
    """Start a feedback session with the image at `path`, and return the `Query`."""
    response = library.start_session(path, limit=SESSION_HIT_COUNT)
    return Query(path, response.session, [hit.id for hit in response.hits])


def measure_api_calls(collection, library_directory, requests, queries):
    """Return the median milliseconds of each request, through a `Library` or a `Client`."""
    synthetic.warm_page_cache(library_directory)
    return [
        measure_median_ms(
            partial(request.call, collection),
            queries[:BROWSE_RUN_COUNT] if request_name == "browse" else queries,
        )
        for request_name, request in requests.items()
    ]


def measure_command_ms(library_directory, request, queries):
    """Return the milliseconds of the fastest of a few runs of the request's command."""
    durations = []
    for query in queries[:COMMAND_RUN_COUNT]:
        command = request.command.format(
            image=shlex.quote(str(query.path)),
            session_id=query.session_id,
            nearest_id=query.hit_ids[0],
        )
        durations.append(measure_seconds(run_cli, *shlex.split(command), library=library_directory))
    return min(durations) * 1000


def measure_requests(query_paths, server_directory, title, requests):
    """Print the table of `requests` for the library in `server_directory`."""
    library_directory = server_directory / "library"
    with Library(library_directory) as library:
        queries = [create_query(library, path) for path in query_paths]
        columns = [measure_api_calls(library, library_directory, requests, queries)]
    for command in ("serve", "up"):
        server = PodobaServer(command, server_directory)
        try:
            with Client(server.url) as client:
                columns.append(measure_api_calls(client, library_directory, requests, queries))
        finally:
            server.stop()
    columns.append(
        [measure_command_ms(library_directory, request, queries) for request in requests.values()]
    )
    rows = (
        [request_name, *(f"{milliseconds:,.0f}" for milliseconds in timings)]
        for request_name, *timings in zip(requests, *columns, strict=True)
    )
    print_table(title, ("", "`Library`", "`serve`", "`up`", "one-off command"), rows)


def write_shape_queries(output_directory):
    """Write the silhouette and the sketch that `REQUESTS` refer to."""
    shapes.build_shape_image("fish").save(output_directory / SILHOUETTE_FILE)
    mask = shapes.rasterize_outline(shapes.build_outline("fish"))
    Image.fromarray(generate_outline_sketch(mask, seed=0)).save(output_directory / SKETCH_FILE)


def build_small_library(data_directory, library_directory):
    """Index 1,000 photos and silhouettes, save a template, and detect duplicates."""
    paths = [
        *list_image_files(data_directory / "corel1k")[::2],
        *list_image_files(data_directory / "caltech")[::6],
        *list_image_files(data_directory / "mpeg7")[::4],
    ]
    with Library(library_directory) as library:
        library.index(paths, descriptors="text,classic,sketch", labels_from_folders=True)
        library.save_template(TEMPLATE_NAME, like=next(library.images()).id)
        library.duplicates()


def build_large_library(seed_library_directory, output_directory):
    """Write a library of synthetic records, and their image files, to `output_directory`."""
    library_directory = output_directory / "library"
    with Library(seed_library_directory) as seed_library:
        generator = synthetic.RecordGenerator(seed_library)
        template = seed_library.template(TEMPLATE_NAME)
    synthetic.add_synthetic_records(
        library_directory, generator, INITIAL_IMAGE_COUNT, image_directory=output_directory
    )
    with Library(library_directory) as library:
        library.save_template(TEMPLATE_NAME, template)
    synthetic.add_synthetic_records(
        library_directory,
        generator,
        LARGE_IMAGE_COUNT - INITIAL_IMAGE_COUNT,
        start_index=INITIAL_IMAGE_COUNT,
        image_directory=output_directory,
    )
    synthetic.optimize_in_place(library_directory, generator)


def main(data_directory, work_directory):
    small_directory, large_directory = work_directory / "small", work_directory / "large"
    write_shape_queries(work_directory)
    build_small_library(data_directory, small_directory / "library")
    build_large_library(small_directory / "library", large_directory)

    query_paths = list_image_files(data_directory / "msrc/images")[::27]
    # Each synthetic record has about a hundred near-duplicates, unlike those of a real library.
    large_requests = REQUESTS.copy()
    del large_requests["list duplicates"]
    with chdir(work_directory):
        measure_requests(query_paths, small_directory, "1,000 images, median ms", REQUESTS)
        title = f"{LARGE_IMAGE_COUNT:,} images, median ms"
        measure_requests(query_paths, large_directory, title, large_requests)

    server = PodobaServer("serve", large_directory)
    try:
        upload_paths = page.select_query_files(data_directory / "bsds/images")
        page.measure_page(server.url, "default", upload_paths)
    finally:
        server.stop()
