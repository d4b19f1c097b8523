import argparse
import asyncio
import shutil
import signal
import sys
import tempfile

from .run import run, summary

parser = argparse.ArgumentParser("python -m tests.chaos", description="Check answers under random faults.")
parser.add_argument("--answers", type=int, default=2000, help="at least this many")
parser.add_argument("--seed", type=int, default=1, help="fixes the faults' order and the users' plans")
parser.add_argument("--database", choices=["postgres", "sqlite"], default="postgres")
parser.add_argument("--no-fencing", dest="fencing", action="store_false", help="the run should then fail")

options = parser.parse_args()
folder = tempfile.mkdtemp(prefix="unbroken-chaos-")
print("Three workers under faults; this takes a few minutes.", flush=True)
# As Ctrl-C, so that the run ends the processes that it started.
signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
# Without fencing some answers never end, and there is no use in waiting long for them.
result = asyncio.run(run(folder, **vars(options), patience=120 if options.fencing else 20))
print(summary(result))
if result.violations:
    sys.exit(f"FAILED. The workers' output is in {folder}")
shutil.rmtree(folder)
print("Passed.")
