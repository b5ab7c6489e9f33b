import re
from pathlib import Path

import make_flag_table

import galpost
from galpost.core.flags import FAILURES, WARNINGS


def test_the_manual_lists_the_registry():
    page = make_flag_table.PAGE.read_text()
    assert make_flag_table.with_tables(page) == page
    assert all(flag.description in page for flag in (*WARNINGS, *FAILURES))


def test_every_flag_of_a_failed_row_is_registered():
    source = "".join(path.read_text() for path in Path(galpost.__file__).parent.rglob("*.py"))
    used = set(re.findall(r'(?:RowError|row_error)\((?:[^()]|\([^()]*\))*,\s*"([a-z_]+)",?\s*\)', source))
    assert {"no_data", "crashed"} <= used <= {flag.name for flag in (*WARNINGS, *FAILURES)}
