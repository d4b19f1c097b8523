"""The headline: how many live answers one core holds, and how delay grows on the way there."""

import uvloop

from . import load, targets
from .table import print_table

NAMES = {
    "peer": "The usual peer",
    "tuned": "The tuned peer",
    "sqlite": "Unbroken in a host, SQLite",
    "token": "Unbroken with a token, SQLite",
    "peer-tls": "The usual peer, TLS model",
    "postgres-tls": "Unbroken in a host, PostgreSQL, TLS model",
}
FIRST_RUNG = {"peer": 350, "tuned": 1238, "sqlite": 487, "token": 597, "peer-tls": 285, "postgres-tls": 380}
STEP = 1.05
MOST_RUNGS = 12


def attempt(kind, answers):
    """The better of up to two tries."""
    tries = []
    while len(tries) < 2 and not any(each.held for each in tries):
        with targets.running(kind) as target:
            tries.append(uvloop.run(load.run(target, answers)))
        print(f"  {kind}: {tries[-1]}", flush=True)
    return min(tries, key=lambda each: (not each.held, each.delay_p99_ms))


def search(kind):
    """Climb or descend from the first rung until one load is held and its neighbour is not."""
    loads, answers = [], FIRST_RUNG[kind]
    while len({each.held for each in loads}) < 2 and len(loads) < MOST_RUNGS:
        loads.append(attempt(kind, answers))
        answers = round(answers * STEP if loads[-1].held else answers / STEP)
    return loads


def report(kinds, plot_to):
    loads = {kind: search(kind) for kind in kinds}
    best = {kind: max((each for each in loads[kind] if each.held), default=None) for kind in kinds}
    rows = []
    for kind, held in best.items():
        if held:
            usual = best.get("peer-tls" if kind.endswith("-tls") else "peer")
            ratio = f"{held.answers / usual.answers:.1f}x" if usual else ""
            rows.append((NAMES[kind], held.answers, ratio, held.cpu_us_a_token, held.kb_an_answer))
    print_table(
        ["Server", "Held", "Against the usual peer", "CPU a token (µs)", "Memory an answer (KB)"], rows
    )
    if plot_to:
        for kind in kinds:
            lowest = min(each.answers for each in loads[kind])
            loads[kind] += [attempt(kind, round(lowest * share)) for share in (0.03, 0.33, 0.66)]
        plot(loads, plot_to)


def plot(loads, path):
    from matplotlib import pyplot  # only the `bench` group has it

    figure, axes = pyplot.subplots(figsize=(7, 3.8), layout="constrained")
    for kind, runs in loads.items():
        runs = sorted(runs)
        axes.plot([run.answers for run in runs], [run.delay_p99_ms for run in runs], "o-", label=NAMES[kind])
    axes.axhline(200, color="grey", linestyle=":", label="limit for a load to count as held")
    axes.set(xlabel="Live answers on one core", ylabel="p99 token delay (ms)", xlim=0, ylim=(0, 450))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=130, metadata={"Software": None})
