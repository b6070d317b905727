"""The public interface as data. `python -m tests.interface` prints it, to record a release."""

import inspect
import json

import numpy as np

import fastml
import fastml.distributed
import fastml.plot
from fastml.cli._arguments import make_parser


def _arguments(function):
    """Each argument's name, with * in front if it is passed by keyword only, and its default."""
    return [
        "*" * (each.kind == each.KEYWORD_ONLY)
        + each.name
        + f"={each.default!r}" * (each.default is not each.empty)
        for each in inspect.signature(function).parameters.values()
    ]


def _members(name, kind):
    fields = [*getattr(kind, "__dataclass_fields__", ()), *getattr(kind, "_fields", ())]
    if hasattr(kind, "fit"):
        yield name, _arguments(kind)
        X = np.random.default_rng(0).normal(size=(40, 1))
        fields += vars(kind().fit({"x": X[:, 0]}, np.arange(40) % 2))
    yield from ((f"{name}.{field}", None) for field in fields if not field.startswith("_"))
    for member in dir(kind):
        owner = next(base for base in kind.__mro__ if member in vars(base))
        ours = owner.__module__.startswith("fastml") and not member.startswith(("_", "set_"))
        if ours or member == "score":
            value = getattr(kind, member)
            yield f"{name}.{member}", _arguments(value) if inspect.isroutine(value) else None


def _flags():
    for command, parser in make_parser()._subparsers._group_actions[0].choices.items():
        for action in parser._actions:
            for flag in action.option_strings or [action.metavar]:
                choices = [f"choice {choice}" for choice in action.choices or ()]
                yield f"{command} {flag}", [f"takes {action.nargs}", *choices]
        required = [a.option_strings[0] for a in parser._actions if a.required and a.option_strings]
        yield f"{command} needs", required


def describe():
    names = {}
    for module in fastml, fastml.plot, fastml.distributed:
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            names[name] = _arguments(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                names.update(_members(name, value))
    return {"python": names, "command line": dict(_flags())}


if __name__ == "__main__":
    sections = (
        f"{json.dumps(title)}: {{\n"
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in items.items())
        + "\n}"
        for title, items in describe().items()
    )
    print("{\n" + ",\n".join(sections) + "\n}")
