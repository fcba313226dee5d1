"""The templates of `pav view` and the reports. Whatever goes into them is escaped."""

from base64 import b64encode

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from pav_core.evaluation.drawing.shapes import shortened

TEMPLATES = Environment(
    loader=ChoiceLoader([PackageLoader("pav_core.evaluation", folder) for folder in ("view", "")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters["base64"] = lambda content: b64encode(content).decode()
TEMPLATES.filters["short"] = lambda value, letters=400: shortened(str(value), letters)


def render(name: str, **values: object) -> str:
    """Always valid UTF-8: a file name's stray bytes become question marks."""
    return TEMPLATES.get_template(name).render(values).encode(errors="replace").decode()
