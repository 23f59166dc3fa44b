"""Commands for feedback sessions, templates, concepts and browsing."""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from podoba.cli.commands.search import print_search_result
from podoba.cli.options import (
    AskOption,
    ExplainOption,
    LikeOption,
    LimitOption,
    UnlikeOption,
    WhereOption,
)
from podoba.cli.registration import command
from podoba.cli.target import CommandTarget

if TYPE_CHECKING:
    from podoba.cli.output import OutputPrinter
    from podoba_core.contracts.api.templates import Template


_MAX_PRINTED_REPRESENTATIVES = 3


def _print_templates(output: OutputPrinter, templates: dict[str, Template]) -> None:
    rows = []
    for template_name, template in templates.items():
        fields = template.model_dump(exclude={"centroid"}, exclude_none=True)
        output.print_result({"name": template_name, **fields})
        weights = ", ".join(
            f"{descriptor_name} x{weight:.2g}"
            for descriptor_name, weight in template.weights.items()
        )
        label = template.label or template_name
        example_counts = len(template.like), len(template.unlike)
        rows.append((template_name, label, *example_counts, template.threshold, weights))
    output.print_table(("template", "label", "right", "wrong", "threshold", "weights"), rows)


@command("session")
def manage_session(
    target: CommandTarget,
    id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    like: LikeOption = None,
    unlike: UnlikeOption = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take the last round back.")] = False,
    ask: AskOption = False,
    limit: LimitOption = 10,
    explain: ExplainOption = False,
    end: Annotated[bool, typer.Option("--end", help="Forget the session.")] = False,
) -> None:
    """Mark hits and get better ones, in a session from `search --session`; or list sessions."""
    if (like or unlike or undo) and end:
        raise typer.BadParameter("--end cannot be combined with --like, --unlike or --undo")
    if id is None and (like or unlike or undo or ask or end):
        raise typer.BadParameter("a session ID is required; `search --session` starts a session")
    if id is None or end:
        reason = "with --end" if end else "without a session's ID"
        target.reject_options("--ask", "--limit", "--explain", reason=reason)
    with target.open_collection() as collection:
        if id is None:
            rows = []
            for session in collection.sessions():
                target.output.print_result(session)
                last_used = f"{session.used.astimezone():%F %R}"
                rows.append((session.session, last_used, session.rounds, session.query))
            target.output.print_table(("id", "used", "rounds", "query"), rows)
        elif end:
            collection.end_session(id)
            target.output.print_result({"ended": id}, f"Ended the session {id}")
        else:
            result = collection.mark(
                id, like, unlike, undo=undo, ask=ask, limit=limit, explain=explain
            )
            print_search_result(target.output, result)


@command("template")
def manage_template(
    target: CommandTarget,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None,
    session: Annotated[
        str | None, typer.Option(metavar="ID", help="Learn the template from this session.")
    ] = None,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Store this JSON as NAME.")
    ] = None,
    like: LikeOption = None,
    unlike: UnlikeOption = None,
    color: Annotated[
        str | None, typer.Option(metavar="COLOURS", help="In place of images.")
    ] = None,
    weights: Annotated[str | None, typer.Option(metavar="DESCRIPTOR=N,...")] = None,
    threshold: Annotated[float | None, typer.Option(help="The largest distance that fits.")] = None,
    label: Annotated[
        str | None, typer.Option(help="For the images that fit. [default: NAME]")
    ] = None,
    relearn: Annotated[
        bool, typer.Option("--relearn", help="Learn the template again from its images.")
    ] = False,
    delete: Annotated[bool, typer.Option("--delete", help="Delete it.")] = False,
) -> None:
    """List the templates; or print one as JSON, or make or change it."""
    values = (session, save, color, weights, threshold, label)
    has_changes = like or unlike or relearn or any(value is not None for value in values)
    if name is None and (has_changes or delete):
        raise typer.BadParameter("NAME is required to change or delete a template")
    if has_changes and delete:
        raise typer.BadParameter(
            "--delete cannot be combined with options that change the template"
        )
    with target.open_collection() as collection:
        if name is None:
            _print_templates(target.output, collection.templates())
            return
        if not (has_changes or delete):
            print(collection.template(name).model_dump_json(exclude_none=True))
            return
        with target.output.show_progress() as progress:
            if delete:
                collection.delete_template(name, progress)
                target.output.print_result({"deleted": name}, f"Deleted the template {name}")
                return
            template = collection.save_template(
                name,
                save,
                session=session,
                like=like,
                unlike=unlike,
                color=color,
                weights=weights,
                threshold=threshold,
                label=label,
                relearn=relearn,
                progress=progress,
            )
    _print_templates(target.output, {name: template})


@command("concepts")
def manage_concepts(
    target: CommandTarget,
    save: Annotated[
        str | None, typer.Option(metavar="FILE", help="Add the concepts in this file.")
    ] = None,
    delete: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete this concept of your own.")
    ] = None,
) -> None:
    """List the concepts and the words that define them, or add your own."""
    with target.open_collection() as collection:
        if delete is not None:
            collection.delete_concept(delete)
        ontology = collection.concepts() if save is None else collection.save_concepts(save)
    concept_rows = []
    for concept in ontology.concepts:
        target.output.print_result(concept)
        concept_rows.append((concept.name, "yes" if concept.own else "", concept.definition))
    target.output.print_table(("concept", "own", "definition"), concept_rows)
    word_rows = ((aspect, ", ".join(words)) for aspect, words in ontology.words.items())
    target.output.print_table(("aspect", "words"), word_rows)


@command("browse")
def browse_collection(
    target: CommandTarget,
    map: Annotated[
        Literal["isomap", "lle", "mds"] | None,
        typer.Option(help="The layout of the map; needs --json."),
    ] = None,
    clusters: Annotated[int | None, typer.Option(help="[default: chosen from the data]")] = None,
    sample: Annotated[int, typer.Option(help="How many images to look at.")] = 2000,
    using: Annotated[list[str] | None, typer.Option(metavar="DESCRIPTOR,...")] = None,
    where: WhereOption = None,
) -> None:
    """Show a collection's clusters and outliers; with --json, its map too."""
    from podoba.cli.output import print_to_stderr

    if not target.json:
        target.reject_options("--map", reason="without --json, which prints the map")
    with target.open_collection() as collection:
        overview = collection.browse(
            map=map, clusters=clusters, sample=sample, using=using or [], where=where
        )
    target.output.print_result(overview)
    for warning in overview.warnings:
        print_to_stderr(f"Warning: {warning}")
    cluster_rows = []
    for cluster in overview.clusters:
        for index, image in enumerate(cluster.representatives[:_MAX_PRINTED_REPRESENTATIVES]):
            cluster_cells = (cluster.number, cluster.size) if index == 0 else ("", "")
            cluster_rows.append((*cluster_cells, image.id, image.source))
    title = f"{len(overview.images):,} of {overview.total:,} images"
    target.output.print_table(("cluster", "size", "id", "representative"), cluster_rows, title)
    outlier_rows = (
        (f"{outlier.strangeness:.3f}", outlier.id, outlier.source) for outlier in overview.outliers
    )
    target.output.print_table(("strangeness", "id", "outlier"), outlier_rows)
