import argparse
import asyncio
import gc
import resource

import uvloop

from . import agents, breadth, capacity, messages, scale, scenarios, targets, workers
from .table import print_table

ON_EACH_DATABASE = {"messages": messages, "scale": scale, "breadth": breadth, "workers": workers}
PARTS = ["capacity", *(scenario.__name__ for scenario in scenarios.ALL), "agents", *ON_EACH_DATABASE]


def run_scenarios(chosen, kinds):
    rows = {}
    for scenario in chosen:
        for kind in kinds:
            with targets.running(kind) as target:
                for name, figure in uvloop.run(asyncio.wait_for(scenario(target), 240)).items():
                    rows.setdefault(name, {})[kind] = figure
    print_table(
        ["Milliseconds", *(capacity.NAMES[kind] for kind in kinds)],
        [(name, *(figures.get(kind, "") for kind in kinds)) for name, figures in rows.items()],
    )


def main():
    parser = argparse.ArgumentParser(description="Needs Linux, two idle cores, Node, Redis and PostgreSQL.")
    parser.add_argument("parts", nargs="*", default=["capacity"], help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--on", nargs="+", choices=capacity.NAMES, default=list(capacity.NAMES))
    parser.add_argument("--plot", metavar="FILE", help="also draw delay against load")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    gc.disable()  # a pause in the clients would count as the server's delay
    if "capacity" in args.parts:
        capacity.report(args.on, args.plot)
    if chosen := [scenario for scenario in scenarios.ALL if scenario.__name__ in args.parts]:
        run_scenarios(chosen, args.on)
    if "agents" in args.parts:
        agents.report()
    databases = [kind.removesuffix("-tls") for kind in args.on if kind in ("sqlite", "postgres-tls")]
    for name, part in ON_EACH_DATABASE.items():
        if name in args.parts:
            part.report(databases)


main()
