"""The `pav` command line. argparse's own help is laid out differently by each Python and terminal."""

from argparse import SUPPRESS, Action, ArgumentParser
from importlib import import_module

from pav_core.cli.main import COMMANDS
from pav_ros.reference.tables import document, table


def page() -> str:
    blocks = [
        table(("Command", "Does"), ((f"[`pav {name}`](#pav-{name})", COMMANDS[name]) for name in COMMANDS))
    ]
    for name in COMMANDS:
        parser = ArgumentParser(add_help=False)
        import_module(f"pav_core.cli.{name.replace('-', '_')}").add_arguments(parser)
        actions = [action for action in parser._actions if action.help != SUPPRESS]
        needed = [_written(action) for action in actions if action.required or not action.option_strings]
        usage = " ".join(["pav", name, *needed, *["[options]"] * (len(needed) < len(actions))])
        rows = ((f"`{_written(action)}`", (action.help or "") % vars(action)) for action in actions)
        blocks += [f"## pav {name}", f"`{usage}`", parser.description or ""]
        blocks += [table(("Argument", "Meaning"), rows), parser.epilog or ""]
    return document("The `pav` command", *blocks)


def _written(action: Action) -> str:
    choices = "|".join(map(str, action.choices or ()))
    value = choices or str(action.metavar or action.dest.upper())
    shapes: dict[object, str] = {0: "", "?": f"[{value}]", "*": f"[{value} ...]", "+": f"{value} ..."}
    return f"{', '.join(action.option_strings)} {shapes.get(action.nargs, value)}".strip()
