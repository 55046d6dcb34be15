"""What the tests of the command share."""

import json

from api_support import BUILD, ROOT, run

MODELS = ROOT / "tests" / "fixtures" / "cli"
CLASSIFIER = MODELS / "classifier_pir"


def oarlock_command(*arguments, **options):
    return run(BUILD / "oarlock", *arguments, **options)


def report(*arguments, **options):
    """Run the command with --json, and return what it printed."""
    return json.loads(oarlock_command(*arguments, "--json", **options).stdout)
