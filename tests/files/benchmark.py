"""Times a message with ten files of 20 MiB, and a conversation with 200 images. Linux only.

python -m tests.files.benchmark [DATABASE_URL]
"""

import contextlib
import io
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from PIL import Image

from tests.support.model_server import DONE, STOP, ModelServer
from tests.support.site import NO_LIMITS, Site

from .samples import noise, pdf, uploaded

MIB = 2**20


def large_files():
    rows = "".join(f"{number};Müller;Köln;{number % 977},50 €\r\n" for number in range(800_000))
    photo = noise((4032, 3024), quality=95)
    return {
        **{f"{n}.pdf": pdf(*["A line of text."] * 50, padding=20 * MIB - 30_000) for n in range(4)},
        **{f"{n}.csv": rows.encode("cp1252")[: 20 * MIB] for n in range(3)},
        **{f"{n}.jpg": photo.ljust(20 * MIB, b"\0") for n in range(3)},
    }


def photo():
    """About as hard to compress as a real one."""
    small = Image.open(io.BytesIO(noise((400, 300))))
    small.resize((4032, 3024), Image.Resampling.BICUBIC).save(saved := io.BytesIO(), "JPEG", quality=92)
    return saved.getvalue()


@contextlib.contextmanager
def measured(server, what):
    process, waits, ended = psutil.Process(server.process.pid), [], threading.Event()

    def bystander():
        while not ended.wait(0.05):
            began = time.monotonic()
            server.client("bob").get("/healthz")
            waits.append(time.monotonic() - began)

    def kib(name):
        return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{name}:")[1].split()[0])

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # starts the peak anew
    before, memory, began = process.cpu_times(), kib("VmRSS"), time.monotonic()
    (thread := threading.Thread(target=bystander)).start()
    try:
        yield
    finally:
        seconds = time.monotonic() - began
        ended.set()
        thread.join()
    used = [after - earlier for after, earlier in zip(process.cpu_times(), before, strict=True)]
    print(
        f"{what:44} {seconds:6.2f} s  CPU {sum(used[:2]):5.2f} s + {sum(used[2:4]):5.2f} s in children  "
        f"memory {memory // 1024} -> peak {kib('VmHWM') // 1024} MiB  "
        f"slowest /healthz {max(waits, default=0) * 1000:.0f} ms",
        flush=True,
    )


def main(database_url=""):
    with tempfile.TemporaryDirectory() as folder, ModelServer() as model, ThreadPoolExecutor(10) as pool:
        site = Site(folder, database_url, **model.settings, **NO_LIMITS).seed()

        def upload(files):
            return list(pool.map(lambda each: uploaded(alice, *each), files))

        def send(files, after=None):
            prompt = model.script(["Fine.", STOP, DONE])
            session = (
                alice.follow_up(after, prompt, files=files) if after else alice.create(prompt, files=files)
            )
            assert alice.answer(session)["text"] == "Fine."
            return session, int(model.requests.pop(prompt)[-1].headers["Content-Length"]) / MIB

        try:
            alice = (server := site.serve()).client("alice")
            send(upload([("warm.txt", b"words")]))
            files = large_files()
            with measured(server, "Uploading ten files of 20 MiB at once"):
                ids = upload(files.items())
            with measured(server, "Their message, to the answer's end"):
                _, size = send(ids)
            print(f"  The model got {size:.1f} MiB.")

            content, session = photo(), None
            with measured(server, f"Uploading 200 photos of {len(content) / MIB:.1f} MiB"):
                ids = upload((f"{number}.jpg", content) for number in range(200))
            with measured(server, "Twenty messages with ten each"):
                for start in range(0, 200, 10):
                    session, _ = send(ids[start : start + 10], session)
            with measured(server, "One more message in that conversation"):
                _, size = send([], session)
            print(f"  The model got {size:.1f} MiB.")
        finally:
            site.close()
            model.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
