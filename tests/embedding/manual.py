"""Writing the manual's examples into a project."""

from tests.support.manual import blocks


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(f"\n{text}")


def follow_the_guide(folder, run=lambda *command: None):
    """Make each edit of docs/embedding.md, `run` its commands, and return the one that serves."""
    for language, name, text in blocks("embedding.md"):
        if language == "sh":
            for command in map(str.split, text.splitlines()):
                if "serve" in command:
                    serve = command
                else:
                    run(*command)
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            before = (folder / name).read_text()
            assert old in before
            (folder / name).write_text(before.replace(old, new))
        else:
            write(folder, name, text)
    return serve
