"""The templates, scripts and pictures that the report and the play page share."""

import jinja2

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("guesswhat_jax", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
PAGES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
