"""A project may declare tools in any module, even one that is loaded before Django's apps are."""

import subprocess
import sys


def test_a_tool_can_be_declared_before_django_is_set_up():
    code = "from sessions_app.tools import tool; print(tool(lambda: 1, name='one') is not None)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env={})
    assert run.stdout == "True\n", run.stderr
