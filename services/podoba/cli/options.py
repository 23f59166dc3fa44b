"""Declarations of the options and arguments that several commands share."""

from typing import Annotated, Any, Literal

import typer

ProfileOption = Annotated[
    Literal["fast", "standard"] | None,
    typer.Option(help="What to extract: fast needs no model. A new collection gets standard."),
]
ExtraDescriptorsOption = Annotated[
    list[str] | None,
    typer.Option("--with", metavar="NAME,...", help="Add descriptors, or all that a plan needs."),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="FILTER", help="Such as label=cat, date>=2024 or metadata.sku=7; repeatable."
    ),
]
LabelsFromFoldersOption = Annotated[
    bool, typer.Option("--labels-from-folders", help="Label each image with its folder's name.")
]
ImagesArgument = Annotated[list[str] | None, typer.Argument(metavar="[IMAGE]...")]
IdsOption = Annotated[list[str] | None, typer.Option("--id", help="A stored image; repeatable.")]
LikeOption = Annotated[
    list[str] | None, typer.Option(metavar="ID|FILE", help="A relevant image; repeatable.")
]
UnlikeOption = Annotated[
    list[str] | None, typer.Option(metavar="ID|FILE", help="An irrelevant image; repeatable.")
]
LimitOption = Annotated[int, typer.Option(help="How many hits.")]
ExplainOption = Annotated[bool, typer.Option("--explain", help="Show stages and distances.")]
AskOption = Annotated[
    bool, typer.Option("--ask", help="Show the most informative images to mark, not the best hits.")
]
OutputFile = typer.FileBinaryWrite | None


def create_output_file_option(help_text: str) -> Any:
    """Return an option for a file that is created on the first write and never overwritten."""
    return typer.Option(metavar="FILE", mode="xb", lazy=True, help=help_text)
