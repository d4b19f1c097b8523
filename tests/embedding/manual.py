"""Writing the manual's examples into a project."""

from tests.support.manual import blocks


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}")


def edit(folder, language, name, text):
    """Add a block to the end of its file, or apply it if it is a diff, whose hunks are split by `@@`."""
    if language != "diff":
        write(folder, name, text)
        return
    for hunk in text.split("@@\n"):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        before = (folder / name).read_text()
        assert before.count(old) == 1, (name, old)
        (folder / name).write_text(before.replace(old, new))


def follow_the_guide(folder, run=lambda *command: None):
    """Make each edit of docs/embedding.md, `run` its commands, and return the one that serves."""
    for language, name, text in blocks("embedding.md"):
        if language == "sh":
            for command in map(str.split, text.splitlines()):
                if "serve" in command:
                    serve = command
                else:
                    run(*command)
        else:
            edit(folder, language, name, text)
    return serve
