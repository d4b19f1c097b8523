"""Runs each abuse against a new worker and a new database, and judges what the bystander met."""

import contextlib
import math
import re
import resource
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.model_server import ModelServer
from tests.support.services import Postgres
from tests.support.site import Site

from .bystander import Bystander
from .catalogue import ABUSES, Arena

LIMIT_SECONDS = 1  # for a Stop at p99, and for the longest pause of a stream
PROMPT_SECONDS = 2  # for the rest of what the bystander does, at p99
SHORTEST_SECONDS = 2
HOST = "tests.chaos.abuses.host"
COLUMNS = ("stop", "pause", "create", "first text", "list", "health")
HEADING = (
    "The bystander's times in ms: the longest pause, and p99 of the rest. Memory is the worker's peak.\n"
    f"{'':44}{'stops':>6}{''.join(f'{name:>{len(name) + 2}}' for name in COLUMNS)}"
    "   MiB   s  the abuser got"
)


class Outcome(NamedTuple):
    name: str
    database: str
    seconds: dict
    peak_mib: int
    lasted: float
    abuser_got: object
    troubles: list

    def figure(self, column):
        times = sorted(self.seconds.get(column) or [math.inf])
        return times[-1] if column == "pause" else times[math.ceil(0.99 * len(times)) - 1]

    @property
    def failures(self):
        limits = {name: LIMIT_SECONDS if name in ("stop", "pause") else PROMPT_SECONDS for name in COLUMNS}
        return [
            f"{name} is too slow" for name in COLUMNS if self.figure(name) >= limits[name]
        ] + self.troubles

    def __str__(self):
        figures = "".join(f"{1000 * self.figure(name):{len(name) + 2}.0f}" for name in COLUMNS)
        stops = len(self.seconds.get("stop", []))
        row = f"{self.name:35}{self.database:9}{stops:6}{figures}{self.peak_mib:6}{self.lasted:4.0f}"
        return "\n    FAILED: ".join([f"{row}  {self.abuser_got}", *self.failures])


def run(folder, databases, names=(), scale=1):
    """Yield each abuse's outcome."""
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with contextlib.closing(Bystander()) as bystander, ModelServer() as model:
        model.handle_error = lambda *_: None  # each worker is killed in the end
        for database in databases:
            with _sites(Path(folder) / database, database) as new_site:
                for name in names or ABUSES:
                    if database in ABUSES[name].databases:
                        with new_site(name) as site:
                            yield Outcome(
                                name, database, *_endure(ABUSES[name], site, bystander, model, scale)
                            )
        model.shutdown()


@contextlib.contextmanager
def _sites(folder, database):
    """Yield a maker of sites with a copy of one seeded database, which goes again: it may be huge."""
    with contextlib.closing(Postgres()) if database == "postgres" else contextlib.nullcontext() as postgres:
        if postgres:
            postgres.execute("CREATE DATABASE seeded")
        seeded = Site(folder, postgres.url("seeded") if postgres else "").seed()

        @contextlib.contextmanager
        def new_site(name):
            site = Site(folder / name, postgres.url(name) if postgres else "")
            if postgres:
                postgres.execute(f"CREATE DATABASE {name} TEMPLATE seeded")
            else:
                shutil.copy(seeded.folder / "db.sqlite3", site.folder)
            with contextlib.closing(site):
                yield site
            if postgres:
                postgres.execute(f"DROP DATABASE {name} WITH (FORCE)")
            for file in site.folder.glob("db.sqlite3*"):
                file.unlink()

        yield new_site


def _endure(abuse, site, bystander, model, scale):
    models = {
        "wild": {"BASE_URL": model.url},
        "steady": {"BASE_URL": bystander.model_url},
        **{name: {"PRODUCER": f"{HOST}.{name}"} for name in ("brief", "blocking")},
    }
    # The bystander asks far more often than a person would. All other limits are the defaults.
    settings = {"MODELS": models, "TOOLS": [HOST], "GUESTS": abuse.among_guests, "MAX_STARTS_PER_MINUTE": 0}
    env = {"DJANGO_SETTINGS_MODULE": "tests.chaos.abuses.settings", "TMPDIR": str(site.folder)}
    stocked = None
    if abuse.stock:
        prompts, *form = abuse.stock
        stocked = site.python("-m", "tests.chaos.abuses.stock", prompts * scale, *form).stdout.strip()
    server = site.serve("--proxy-headers", env=env, **settings | abuse.settings)
    bystander.begin(server.url, abuse.among_guests)
    began, faults = time.monotonic(), []
    with contextlib.ExitStack() as stack:
        try:
            got = abuse.act(Arena(server, model, scale, stack, stocked))
        except Exception as error:
            got, faults = "-", [f"the abuser met {error!r}"[:300]]
        time.sleep(max(0, began + SHORTEST_SECONDS - time.monotonic()))
        seconds, troubles = bystander.end()
    for trouble, count in troubles.items():
        if not (abuse.fills_the_worker and re.fullmatch(r"(POST for answer|GET for health): 503", trouble)):
            faults.append(f"{count} × {trouble}")
    faults += [
        f"the worker logged '{words}'" for words in ("Traceback", "lost its lease") if words in server.output
    ]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())
    peak_mib = int(peak[1]) // 1024 if peak else 0
    if peak_mib > abuse.most_mib:
        faults.append(f"the worker passed its cap of {abuse.most_mib} MiB")
    return seconds, peak_mib, time.monotonic() - began, got, faults
