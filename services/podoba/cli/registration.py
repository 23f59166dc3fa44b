"""The Typer application, and the decorator that registers a command with it."""

import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

app = typer.Typer(
    help="Self-hosted image search.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"podoba {version('podoba')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _get_long_flag(option: TyperOption) -> str:
    return max(option.opts, key=len)


class _StrictCommand(TyperCommand):
    """A command that rejects a repeated single-valued option, instead of using its last value.

    It also stores the flags that were given in `ctx.meta["explicit_options"]`.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, parameters = self.make_parser(ctx).parse_args(list(args))
        option_counts = Counter(option for option in parameters if isinstance(option, TyperOption))
        for option, count in option_counts.items():
            if count > 1 and not (option.multiple or option.is_flag):
                ctx.fail(f"{_get_long_flag(option)} takes one value; got {count}")
        ctx.meta["explicit_options"] = frozenset(map(_get_long_flag, option_counts))
        return super().parse_args(ctx, args)


def _get_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    return list(inspect.signature(function, eval_str=True).parameters.values())


def command(command_name: str) -> Callable[[Callable[..., None]], None]:
    """Return a decorator that registers a function as a command.

    The function's docstring is the help text. A parameter that is annotated with a dataclass is
    an option group: each field becomes an option, and the function receives an instance. Every
    command has the option group `target: CommandTarget`.
    """

    def register_command(function: Callable[..., None]) -> None:
        parameters = [
            inspect.Parameter(
                "context", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=typer.Context
            )
        ]
        group_classes: dict[str, Any] = {}
        for parameter in _get_parameters(function):
            if is_dataclass(parameter.annotation):
                group_classes[parameter.name] = parameter.annotation
            else:
                parameters.append(parameter)
        group_fields = {
            group_name: _get_parameters(group_class)
            for group_name, group_class in group_classes.items()
        }
        # Reversed, so that the options of `target`, the first parameter, come last in `--help`.
        for fields in reversed(group_fields.values()):
            parameters += fields

        def run_command(context: typer.Context, **arguments: Any) -> None:
            for group_name, fields in group_fields.items():
                field_values = {field.name: arguments.pop(field.name) for field in fields}
                arguments[group_name] = group_classes[group_name](**field_values)
            arguments["target"].explicit_options = context.meta["explicit_options"]
            function(**arguments)

        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {
            parameter.name: parameter.annotation for parameter in parameters
        }
        app.command(command_name, cls=_StrictCommand, help=function.__doc__)(run_command)

    return register_command
