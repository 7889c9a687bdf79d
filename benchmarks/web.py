#!/usr/bin/env python3
"""How long a column's lineage takes to open in Chromium, in a project of 100 models and in one of 10,000."""

import argparse
import random
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from measuring import ENVIRONMENT, headwater, make_project
from playwright.sync_api import sync_playwright

SIZES = (100, 10_000)
COLUMNS = 20
MOST_RATIO = 2
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Milliseconds from the start of navigation to the frame after the one that drew the chosen column.
WHEN_DRAWN = """
window.drawn = new Promise((resolve) => {
  const look = () => requestAnimationFrame(document.querySelector(".column.chosen") ? () => resolve(performance.now()) : look);
  look();
});
"""


@contextmanager
def served(folder):
    command = headwater("serve", "--port", "0", "--project", folder)
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            yield server.stdout.readline().decode().partition("?")[0]
        finally:
            server.terminate()


def some_links(page, address):
    """To random columns of random models. Asking for the models is what has the project compiled."""
    models, rng = page.request.get(f"{address}api/models", timeout=0).json()["models"], random.Random(0)
    chosen = rng.sample(models, COLUMNS)
    return [f"{address}#/lineage?table={model['name']}&column={rng.choice(model['columns'])}" for model in chosen]


def opened(page, link):
    """From a blank page, so that the app and every card are loaded anew."""
    page.goto("about:blank")
    page.goto(link)
    return page.evaluate("window.drawn"), page.locator(".card").count()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the projects here, or use those that are here")
    keep = parser.parse_args().keep
    with ExitStack() as stack:
        base = keep or Path(stack.enter_context(TemporaryDirectory()))
        playwright = stack.enter_context(sync_playwright())
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        page.add_init_script(WHEN_DRAWN)
        links = []
        for size in SIZES:
            folder = base / str(size)
            address = stack.enter_context(served(folder if folder.exists() else make_project(folder, size)))
            links.append(some_links(page, address))
        # In turns, so that a busy machine slows both alike.
        rounds = [[opened(page, link) for link in pair] for pair in zip(*links, strict=True)]
    medians = []
    for size, results in zip(SIZES, zip(*rounds, strict=True), strict=True):
        times, cards = zip(*results, strict=True)
        medians.append(median(times))
        print(f"{size:,} models: median {medians[-1]:.0f} ms, slowest {max(times):.0f} ms, {median(cards):.0f} cards")
    ratio = medians[1] / medians[0]
    print(f"ratio {ratio:.2f}")
    sys.exit(ratio > MOST_RATIO)


if __name__ == "__main__":
    main()
