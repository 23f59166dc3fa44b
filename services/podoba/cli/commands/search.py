"""Commands that search, compare and segment images, and list the available methods."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from podoba.cli.options import (
    AskOption,
    ExplainOption,
    IdsOption,
    ImagesArgument,
    LikeOption,
    LimitOption,
    OutputFile,
    ProfileOption,
    UnlikeOption,
    WhereOption,
    create_output_file_option,
)
from podoba.cli.queries import build_image_queries, run_queries
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget, open_existing_or_temporary_library

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba_core.contracts.api.search import SearchResult

DescriptorsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="DESCRIPTOR,...", help="Compare by each of these descriptors."),
]


def _print_hits(output: OutputPrinter, result: SearchResult) -> None:
    """Print the table of hits, with columns for distances and boxes if any hit has them."""
    descriptor_names = list(
        dict.fromkeys(
            descriptor_name for hit in result.hits for descriptor_name in hit.distances or {}
        )
    )
    has_boxes = any(hit.box for hit in result.hits)
    rows = []
    for rank, hit in enumerate(result.hits, start=1):
        row = [rank, f"{hit.score:.3f}{' weak' if hit.weak else ''}"]
        for descriptor_name in descriptor_names:
            distance = (hit.distances or {}).get(descriptor_name)
            row.append("" if distance is None else f"{distance:.3f}")
        if has_boxes:
            row.append(",".join(map(str, hit.box or [])))
        rows.append([*row, hit.id, hit.source])
    box_columns = ["box"] if has_boxes else []
    title = f"Like {result.query}" if result.hits else f"No images found for {result.query}"
    output.print_table(("#", "score", *descriptor_names, *box_columns, "id", "source"), rows, title)


def print_search_result(output: OutputPrinter, result: SearchResult) -> None:
    """Print a result's warnings, hits and stages, and for a session how to continue it."""
    from podoba.cli.output import print_to_stderr
    from podoba_core.contracts.api.sessions import Session

    output.print_result(result)
    for warning in result.warnings:
        print_to_stderr(f"Warning: {warning}")
    _print_hits(output, result)
    if result.stages:
        stage_rows = []
        for stage in result.stages:
            weights = ", ".join(
                f"{descriptor_name} x{weight:g}" for descriptor_name, weight in stage.using.items()
            )
            stage_rows.append(
                (stage.op, stage.candidates, stage.kept, f"{stage.milliseconds:.1f}", weights)
            )
        output.print_table(
            ("stage", "candidates", "kept", "ms", "using"), stage_rows, f"Plan {result.plan}"
        )
    if isinstance(result, Session):
        output.print_text(
            f"Marked: {len(result.like)} right and {len(result.unlike)} wrong. "
            f"Go on with `podoba session {result.session} --like ID --unlike ID`"
        )


@command("search")
def search_images(
    target: CommandTarget,
    images: ImagesArgument = None,
    ids: IdsOption = None,
    text: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Alone, or with each image.")
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X,Y,W,H", help="Look for this part, in pixels.")
    ] = None,
    regions: Annotated[
        str | None,
        typer.Option(metavar="CHOICE", help="Such as '1 and not 3'; see `podoba segment`."),
    ] = None,
    weights: Annotated[
        str | None,
        typer.Option(metavar="NAME=N,...", help="For --regions: color, texture, shape, position."),
    ] = None,
    arrangement: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Such as 'blue above green', or placed boxes."),
    ] = None,
    color: Annotated[
        str | None, typer.Option(metavar="COLOURS", help="Such as 'red=60%, #ffd700'.")
    ] = None,
    sketch: Annotated[
        str | None, typer.Option(metavar="FILE", help="A line drawing, or blobs of colour.")
    ] = None,
    concept: Annotated[
        str | None,
        typer.Option(metavar="WORDS", help="Such as 'sky and grass'; see `podoba concepts`."),
    ] = None,
    template: Annotated[
        str | None, typer.Option(metavar="NAME", help="See `podoba template`.")
    ] = None,
    plan: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="See `podoba methods`.")
    ] = None,
    using: Annotated[
        str | None, typer.Option(metavar="DESCRIPTOR", help="In place of a plan.")
    ] = None,
    where: WhereOption = None,
    limit: LimitOption = 10,
    group_by: Annotated[
        str | None,
        typer.Option(metavar="FIELD", help="One hit for each metadata.KEY, folder or label."),
    ] = None,
    explain: ExplainOption = False,
    like: LikeOption = None,
    unlike: UnlikeOption = None,
    feedback: Annotated[
        str | None, typer.Option(metavar="METHOD", help="How to learn from the marks.")
    ] = None,
    ask: AskOption = False,
    session: Annotated[
        bool, typer.Option("--session", help="Start a session, for more rounds of feedback.")
    ] = False,
) -> None:
    """Find the images most like each IMAGE, or that fit words."""
    other_queries = (text, arrangement, color, sketch, concept, template)
    if not (images or ids or like) and all(query is None for query in other_queries):
        raise typer.BadParameter(
            "a query is required: IMAGE, --id, --text, --color, --sketch, --arrangement, "
            "--concept, --template or --like"
        )
    if not (like or unlike or ask or session):
        target.reject_options("--feedback", reason="without --like, --unlike, --ask or --session")

    def run_search(query: dict[str, Any]) -> None:
        search = collection.start_session if session else collection.search
        result = search(
            **query,
            text=text,
            box=box,
            regions=regions,
            weights=weights,
            arrangement=arrangement,
            color=color,
            sketch=sketch,
            plan=plan,
            using=using,
            where=where,
            limit=limit,
            group_by=group_by,
            explain=explain,
            concept=concept,
            template=template,
            like=like,
            unlike=unlike,
            feedback=feedback,
            ask=ask,
        )
        print_search_result(target.output, result)

    with target.open_collection() as collection:
        run_queries(collection, build_image_queries(images, ids) or [{}], run_search)


@command("compare")
def compare_images(
    target: CommandTarget,
    a: Annotated[str, typer.Argument(metavar="A")],
    b: Annotated[str, typer.Argument(metavar="B")],
    profile: ProfileOption = None,
    using: DescriptorsOption = None,
    draw: Annotated[
        OutputFile,
        create_output_file_option("Save their alignment, or matched outlines, as a JPEG."),
    ] = None,
) -> None:
    """Measure two images, and say whether they are duplicates."""
    from podoba.cli.output import print_to_stderr

    if using:
        target.reject_options("--profile", reason="with --using, which replaces its descriptors")
    with open_existing_or_temporary_library(target) as collection:
        result = collection.compare(
            a, b, profile=profile or "standard", using=using or [], draw=draw is not None
        )
    if draw is not None and result.drawing:
        draw.write(result.drawing)
    elif draw is not None:
        print_to_stderr(
            "Warning: --draw wrote no file: the images have no alignment or matched outlines"
        )
    summary = f"{result.level}: {result.relation}" if result.level else "not duplicates"
    target.output.print_result(result.model_copy(update={"drawing": None}), summary)
    rows = (
        (descriptor_name, f"{distances.relative:.3f}", f"{distances.distance:.3f}")
        for descriptor_name, distances in result.descriptors.items()
    )
    target.output.print_table(("descriptor", "relative", "distance"), rows)


@command("segment")
def segment_image(
    target: CommandTarget,
    image: Annotated[str | None, typer.Argument(metavar="[IMAGE]")] = None,
    id: Annotated[str | None, typer.Option(help="A stored image instead.")] = None,
    method: Annotated[
        str, typer.Option(metavar="SEGMENTER", help="See `podoba methods`.")
    ] = "kmeans",
    overlay: Annotated[
        OutputFile, create_output_file_option("Save the numbered regions as a new JPEG.")
    ] = None,
    labels: Annotated[
        OutputFile, create_output_file_option("Save each pixel's number as a new PNG.")
    ] = None,
) -> None:
    """Divide an image into regions."""
    context = target.open_collection() if id else open_existing_or_temporary_library(target)
    with context as collection:
        segmentation = collection.segment(
            image, id=id, method=method, overlay=overlay is not None, labels=labels is not None
        )
    for file, content in ((overlay, segmentation.overlay), (labels, segmentation.labels)):
        if file is not None and content:
            file.write(content)
    target.output.print_result(segmentation.model_copy(update={"overlay": None, "labels": None}))
    rows = (
        (
            region.number,
            f"{region.weight:.0%}",
            region.color_name,
            region.color,
            ",".join(map(str, region.box)),
            ",".join(map(str, region.touches)),
            ", ".join(word for aspect, word in region.words.items() if aspect != "color"),
            ", ".join(region.concepts),
        )
        for region in segmentation.regions
    )
    target.output.print_table(
        ("#", "share", "colour", "mean", "box", "touches", "words", "concepts"), rows
    )


@command("methods")
def list_methods(target: CommandTarget) -> None:
    """List the descriptors, segmenters, stages, plans and the rest."""
    with open_existing_or_temporary_library(target, prefer_existing=True) as collection:
        methods = collection.methods()
    for method in methods:
        target.output.print_result(method)
    rows = ((method.name, method.kind, method.summary) for method in methods)
    target.output.print_table(("name", "kind", "summary"), rows)
