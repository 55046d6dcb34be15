"""docs/operators.md says what the engine does."""

import sys

from api_support import BUILD, ROOT, run


def test_the_page_is_up_to_date():
    page = run(sys.executable, ROOT / "scripts" / "list_operators.py", BUILD).stdout
    assert (ROOT / "docs" / "operators.md").read_text() == page, "regenerate the page, as its top says"
