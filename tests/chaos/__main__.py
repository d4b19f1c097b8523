import argparse
import asyncio
import shutil
import signal
import sys
import tempfile

from . import run as answers
from .abuses import run as abuses
from .abuses.catalogue import ABUSES

parser = argparse.ArgumentParser("python -m tests.chaos", description="Check answers under faults and abuse.")
parser.add_argument("part", nargs="?", choices=["faults", "abuses"], help="only this part")
parser.add_argument("--database", choices=["postgres", "sqlite"], help="postgres for faults, both for abuses")
under_faults = parser.add_argument_group("faults")
under_faults.add_argument("--answers", type=int, default=2000, help="at least this many")
under_faults.add_argument("--patience", type=int, default=120, help="seconds that one answer may take")
under_faults.add_argument("--seed", type=int, default=1, help="fixes the faults' order and the users' plans")
under_faults.add_argument("--no-fencing", dest="fencing", action="store_false", help="it should then fail")
under_abuse = parser.add_argument_group("abuses")
under_abuse.add_argument("--only", nargs="+", default=[], choices=ABUSES, metavar="NAME", help="%(choices)s")
under_abuse.add_argument("--scale", type=int, default=1, help="multiplies each abuse's size")


def survives_faults(folder, options):
    print("Three workers under faults; this takes a few minutes.", flush=True)
    # Without fencing some answers never end, and there is no use in waiting long for them.
    how = {"fencing": options.fencing, "patience": options.patience if options.fencing else 20}
    database = options.database or "postgres"
    result = asyncio.run(answers.run(f"{folder}/faults", options.answers, options.seed, database, **how))
    print(answers.summary(result))
    return not result.violations


def survives_abuses(folder, options):
    print(abuses.HEADING, flush=True)
    databases, passed = [options.database] if options.database else ["sqlite", "postgres"], True
    for outcome in abuses.run(folder, databases, options.only, options.scale):
        print(outcome, flush=True)
        passed = passed and not outcome.failures
    return passed


def main():
    options = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="unbroken-chaos-")
    # As Ctrl-C, so that the run ends the processes that it started.
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    parts = {"faults": survives_faults, "abuses": survives_abuses}
    verdicts = [part(folder, options) for name, part in parts.items() if options.part in (None, name)]
    if not all(verdicts):
        sys.exit(f"FAILED. The workers' output is in {folder}")
    shutil.rmtree(folder)
    print("Passed.")


if __name__ == "__main__":
    main()
