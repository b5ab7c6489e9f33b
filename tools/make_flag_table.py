"""Write the tables of flags into docs/output.md, from the registry."""

import re
from pathlib import Path

from galpost.core import flags

PAGE = Path(__file__).parents[1] / "docs" / "output.md"


def with_tables(page: str) -> str:
    for name in ("WARNINGS", "FAILURES"):
        rows = "".join(f"| `{flag.name}` | {flag.description} |\n" for flag in getattr(flags, name))
        table = f"<!-- {name}: made by tools/make_flag_table.py -->\n| Flag | Meaning |\n|---|---|\n{rows}"
        page = re.sub(rf"<!-- {name}\b.*\n(\|.*\n)*", table, page)
    return page


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text()))
