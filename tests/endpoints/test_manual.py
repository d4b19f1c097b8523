"""docs/protocol.md says what the code does."""

import json
import re
import subprocess
import sys
import typing

from sessions_app.protocol.events import Known, Record, ToolResult
from sessions_app.protocol.phases import TRANSITIONS
from tests.endpoints.manual import PAGE, example
from tests.support.site import ROOT
from tests.support.waiting import program


def first_column(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0].split("|---")[-1]
    return set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]+", section, re.MULTILINE))))


def test_the_diagram_is_the_transition_table():
    arrows = [
        f"    {phase} --> {after}: {trigger}\n"
        for phase, moves in TRANSITIONS.items()
        for trigger, after in moves.items()
        if after != phase
    ]
    assert example("mermaid") == "".join(["stateDiagram-v2\n    [*] --> streaming\n", *arrows])


def test_the_frame_and_the_table_of_events():
    assert example("text") == Record.of(4, ToolResult("c1", "ok", "上海 18°C，多云")).frame
    assert first_column("Frames") == {kind.__struct_config__.tag for kind in typing.get_args(Known)}


def test_the_shell_example(server):
    program("curl")
    script = f'unbroken() {{ "{sys.executable}" "{ROOT}/manage.py" "$@"; }}\n{example("sh", server)}'
    run = subprocess.run(["bash", "-ec", script], env=server.env, cwd=server.site.folder, capture_output=True)
    *frames, snapshot = run.stdout.decode().split("\n\n")
    assert (run.stderr, [frame.split("\n")[0] for frame in frames]) == (
        b"",
        ["id: 1", "id: 2", "id: 3", "id: 3"],
    )
    assert json.loads(snapshot)["text"] == "Hello."
    assert json.loads(snapshot).keys() == first_column("Snapshot")
