"""What the tests of the command share."""

import json
import resource

from api_support import BUILD, ROOT, run

MODELS = ROOT / "tests" / "fixtures" / "cli"
CLASSIFIER = MODELS / "classifier_pir"


def oarlock_command(*arguments, **options):
    return run(BUILD / "oarlock", *arguments, **options)


def on_a_full_disk(*arguments, **options):
    """Run the command so that writing past 1,000 bytes of a file fails, and return its error."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # Python ignores SIGXFSZ, and so must the command.
    return oarlock_command(*arguments, status=1, preexec_fn=limit, restore_signals=False, **options).stderr


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def report(*arguments, **options):
    """Run the command with --json, and return what it printed."""
    return json.loads(oarlock_command(*arguments, "--json", **options).stdout)
