"""Self-contained pages, from the templates beside this module."""

import base64
import html
import io
import json
from importlib.metadata import version
from typing import Any

import jinja2
import numpy as np
from PIL import Image


def fill_in(template: str, **values: Any) -> str:
    """Return a page. Users' text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}  # and keys keep their order
    return environment.get_template(template).render(values, version=version("galpost"))


def framed(page: str, allowed: str = "") -> str:
    """Return a page as a notebook's output, with only the `allowed` sandbox permissions."""
    style = "width:100%;height:700px;border:0"
    return f'<iframe sandbox="{allowed}" srcdoc="{html.escape(page)}" style="{style}"></iframe>'


def image_address(colours: np.ndarray) -> str:
    """Return an array of RGBA bytes, top row first, as a ``data:`` address."""
    packed = io.BytesIO()
    Image.fromarray(colours).convert("RGB").save(packed, "webp", lossless=True, method=1, quality=20)
    return "data:image/webp;base64," + base64.b64encode(packed.getvalue()).decode()


def with_nulls(values: Any) -> Any:
    """Return JSON values with None for each NaN and infinity."""
    return json.loads(json.dumps(values), parse_constant=lambda _: None)
