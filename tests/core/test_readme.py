import re
import subprocess
import sys

from tests.support.manual import examples
from tests.support.site import ROOT
from tests.support.waiting import program


def test_the_curl_example_reads_an_answer_to_its_end(server):
    program("curl")
    script = examples("../README.md", "sh")[-1].replace("http://127.0.0.1:8000", server.url)
    script = script.replace(".venv/bin/python", sys.executable)
    run = subprocess.run(["sh", "-ec", script], env=server.site.env, cwd=ROOT, capture_output=True, text=True)
    assert re.findall(r'"type":"(\w+)"', run.stdout) == ["start", "text_delta", "done"], run.stderr


def test_every_link_in_the_manual_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], anchor
