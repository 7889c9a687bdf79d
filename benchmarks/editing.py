#!/usr/bin/env python3
"""How long the web app takes to compile a model while it is typed, in a built project of 1,000 models."""

import argparse
import random
import subprocess
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
from measuring import ENVIRONMENT, headwater, make_project, timed

MODELS = 1000
EDITS = 60


def seconds_of_edits(folder):
    timed(headwater("run"), folder)
    command = headwater("serve", "--port", "0", "--project", folder)
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            address, _, token = server.stdout.readline().decode().strip().partition("?token=")
            client = httpx.Client(base_url=address, params={"token": token}, trust_env=False, timeout=None)
            paths = [model["path"] for model in client.get("api/models").json()["models"]]
            for path in random.Random(0).sample([path for path in paths if path.endswith(".sql")], EDITS):
                text, started = (folder / path).read_text() + "\n-- edited", time.perf_counter()
                answer = client.post("api/app/draft", json={"path": path, "text": text}).json()
                yield time.perf_counter() - started
                assert answer["card"], answer
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the project here, or use the one that is here")
    with TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch, "project")
        seconds = sorted(seconds_of_edits(folder if folder.exists() else make_project(folder, MODELS)))
    print(f"median {median(seconds) * 1000:.1f} ms, best {seconds[0] * 1000:.1f} ms")


if __name__ == "__main__":
    main()
