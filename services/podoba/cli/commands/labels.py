"""Commands that predict labels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podoba.cli.options import IdsOption, ImagesArgument
from podoba.cli.queries import build_image_queries, run_queries
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba_core.contracts.api.labels import Prediction


@dataclass
class LabelerOptionGroup:
    """The options that configure label prediction. The fields match `LabelerOptions`."""

    method: Annotated[str | None, typer.Option(metavar="NAME", help="See `podoba methods`.")] = None
    using: Annotated[
        list[str] | None, typer.Option(metavar="DESCRIPTOR,...", help="The descriptors to use.")
    ] = None
    examples: Annotated[
        list[str] | None,
        typer.Option(metavar="FILTER", help="Learn only from these images; repeatable."),
    ] = None
    keywords: Annotated[
        bool, typer.Option("--keywords", help="Learn from embedded keywords too.")
    ] = False
    names: Annotated[
        bool, typer.Option("--names", help="Also look for labels in file names and captions.")
    ] = False
    words: Annotated[
        str | None,
        typer.Option(metavar="WORD,...", help="Labels with no examples; needs --with text."),
    ] = None


def _print_predictions(
    output: OutputPrinter, query: str, predictions: list[Prediction], **extra_fields: str
) -> None:
    """Print an image's predicted labels. `extra_fields` appear only in JSON output."""
    summary = ", ".join(
        f"{prediction.label} {prediction.confidence:.2f}" for prediction in predictions
    )
    labels = [prediction.model_dump() for prediction in predictions]
    output.print_result(
        {"query": query, **extra_fields, "labels": labels}, f"{query}: {summary or 'no label'}"
    )


@command("annotate")
def annotate_images(
    target: CommandTarget,
    labeler_options: LabelerOptionGroup,
    images: ImagesArgument = None,
    ids: IdsOption = None,
) -> None:
    """Predict labels for each IMAGE, or for all stored images that have none."""
    options = vars(labeler_options)

    def annotate_query(query: dict[str, Any]) -> None:
        annotation = collection.annotate(**query, **options)
        _print_predictions(target.output, annotation.query, annotation.labels)

    with target.open_collection() as collection:
        if queries := build_image_queries(images, ids):
            run_queries(collection, queries, annotate_query)
            return
        with target.output.show_progress() as progress:
            collection.relabel(progress)
        status = collection.status()
        use_stored_predictions = "labels" in status.chores and not any(options.values())
        # Prediction from words needs no examples, so it also applies to labeled images.
        uses_words = labeler_options.words or (use_stored_predictions and status.labeller.words)
        for image in collection.images("state=ready"):
            if image.corrected or (image.labels and not uses_words):
                continue
            if use_stored_predictions:
                predictions = image.predicted
            else:
                predictions = collection.annotate(id=image.id, **options).labels
            _print_predictions(target.output, image.source, predictions, id=image.id)


@command("labeller")
def manage_labeler(
    target: CommandTarget,
    labeler_options: LabelerOptionGroup,
    reset: Annotated[bool, typer.Option("--reset", help="Restore the default options.")] = False,
) -> None:
    """Set how the collection's images are labelled, or show it."""
    options = vars(labeler_options)
    if reset and any(options.values()):
        raise typer.BadParameter("--reset cannot be combined with other labeller options")
    with target.open_collection() as collection:
        if reset or any(options.values()):
            with target.output.show_progress() as progress:
                collection.save_labeller(progress, **options)
        labeler = collection.status().labeller
    options_json = labeler.model_dump_json(exclude_defaults=True)
    target.output.print_result(labeler, "The default" if options_json == "{}" else options_json)
