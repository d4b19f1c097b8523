def print_table(heading, rows):
    """As Markdown. Each row is a name and its figures."""
    print("|", " | ".join(heading), "|")
    print("|---" + "|--:" * (len(heading) - 1) + "|")
    for row in rows:
        print(
            "|",
            " | ".join(f"{cell:,}" if isinstance(cell, int | float) else cell for cell in row),
            "|",
            flush=True,
        )
