"""Someone who types what the manual says."""

import contextlib
import os
import re
import shlex
import signal
import sys
from pathlib import Path

from tests.embedding.installs import Project
from tests.embedding.manual import edit
from tests.support.manual import blocks, text_of
from tests.support.site import ROOT
from tests.support.waiting import free_port, program

PASSWORD = "tutorial"
OLLAMA = "http://127.0.0.1:11434/v1"
SERVER = re.compile(r"(?m)^(?:python manage\.py serve|gunicorn)\b.*\n")
# The only liberties: uv does the work of venv and pip, which take minutes, and nothing is asked at a prompt.
SHELL = """
python3() { "$UV" venv --python "$TESTS_PYTHON" "$3"; }
pip() { "$UV" pip "$@"; }
python() { if [ "$2" = createsuperuser ]; then command python "$@" --noinput; else command python "$@"; fi; }
"""


class Reader(Project):
    def __init__(self, folder, model):
        super().__init__(folder, folder)
        (folder / "unbroken").symlink_to(ROOT)
        self.env |= {"UV": os.environ.get("UV") or program("uv"), "TESTS_PYTHON": sys.executable}
        account = {"USERNAME": "manager", "EMAIL": "manager@example.com", "PASSWORD": PASSWORD}
        self.env |= {f"DJANGO_SUPERUSER_{name}": value for name, value in account.items()}
        self.model, self.port = model, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.steps_done, self.prose, self.server_commands = 0, "", []
        self.running = contextlib.ExitStack()

    def follow(self, page, heading=None):
        """Make the edits and run the commands, and return their output. Servers are only noted."""
        self.prose, self.server_commands, output = " ".join(text_of(page, heading).split()), [], ""
        for language, name, text in blocks(page, heading):
            if language == "sh":
                self.server_commands += map(shlex.split, SERVER.findall(text))
                output += self._type(SERVER.sub("", text))
            elif language != "nginx":
                edit(self.folder, language, name, text.replace(OLLAMA, self.model.url))
        return output

    def reach_step(self, number):
        for step in range(self.steps_done + 1, number + 1):
            self.stop()
            self.follow("tutorial.md", rf"{step}\. [^\n]*")
            self.steps_done = step

    def _type(self, commands):
        """As in one terminal, `cd` and an activated environment last."""
        script = f'exec 2>&1\n{SHELL}\n{commands}\necho; echo "$PWD"; echo "$PATH"; echo "$VIRTUAL_ENV"'
        *output, folder, path, venv = self.run("bash", "-ec", script).splitlines()
        self.folder = Path(folder)
        self.env |= {"PATH": path, "VIRTUAL_ENV": venv}
        return "\n".join(output)

    def serve(self):
        """Run the step's next `serve`, always on the same free port."""
        self.stop()
        command = [*self.server_commands.pop(0), "--port", "8000"]
        server = self.running.enter_context(self.serving(*command, prefix="/ai", port=self.port))
        self.running.callback(_ctrl_c, server)

    def stop(self):
        self.running.close()

    def told(self, words):
        """These words, which must be in the part of the manual that was last followed."""
        assert words in self.prose
        return words


def _ctrl_c(server):
    server.signal(signal.SIGINT)
    server.process.wait(30)
    assert "Traceback" not in server.output
