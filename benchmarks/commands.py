#!/usr/bin/env python3
"""The commands that no other benchmark times, through the command line, the Python API and the web app.

Each shape of project is made at a size and at a tenth of it. A figure is wall time, and its baseline is a process that
only parses the project's SQL with sqlglot. A command that costs in step with its job grows ten times at most.

  layers  the project of make_project.py, of SIZE models
  wide    three models of SIZE columns
  deep    a chain of 0.3 * SIZE models
  fan     one model with 0.5 * SIZE readers
"""

import argparse
import json
import multiprocessing
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from urllib.request import ProxyHandler, Request, build_opener

from measuring import ENVIRONMENT, headwater, make_project

PARSE = "import pathlib, sqlglot\nfor file in pathlib.Path('models').rglob('*.sql'): sqlglot.parse(file.read_text(), 'duckdb')"
TABLE = "/*---\nmaterialized: table\n---*/\n"
UNIT_TESTS = 20
HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


@dataclass
class Shape:
    """A project, with a model near its start that has the column `id`, and a column at its end."""

    folder: Path
    first: str
    last: str
    column: str

    def file(self, model):
        return f"models/{model.replace('.', '/')}.sql"


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def layers(folder, size):
    make_project(folder, size)
    marts = sorted((folder / "models/marts").glob("*.sql"), key=lambda file: file.stem[-4:])
    return Shape(folder, "staging.stg_order_0000", f"marts.{marts[-1].stem}", "segment")


def by_hand(folder, columns, models):
    """A project of `m.first`, which has these columns, and these models."""
    items = "".join(f",\n  i % {n + 2} as c{n}" for n in range(columns))
    models = {"first": f"select i as id{items}\nfrom range(500) as t(i)\nwhere id is not null", **models}
    write(folder, {"headwater.yml": "name: bench", **{f"models/m/{n}.sql": TABLE + sql for n, sql in models.items()}})
    return Shape(folder, "m.first", f"m.{list(models)[-1]}", "c1")


def computed(columns, parent):
    items = "".join(f",\n  coalesce(c{n}, c{(n + 1) % columns}) as c{n}" for n in range(columns))
    return f"select id{items}\nfrom m.{parent}\nwhere c0 >= 0"


def wide(folder, size):
    return by_hand(folder, size, {"copy": "with a as (select * from m.first) from a", "last": computed(size, "copy")})


def deep(folder, size):
    names = ["first", *(f"step_{n}" for n in range(size * 3 // 10))]
    return by_hand(folder, 10, {name: computed(10, parent) for parent, name in pairwise(names)})


def fan(folder, size):
    return by_hand(folder, 10, {f"reader_{n}": f"{computed(10, 'first')} and id <> {n}" for n in range(size // 2)})


SHAPES = {shape.__name__: shape for shape in (layers, wide, deep, fan)}


def furnish(shape):
    """Add a tag, checks, a snapshot and unit tests. Then release an edit near the start, and make another in dev."""
    for file in (shape.folder / "models").rglob("*.sql"):
        is_first = file == shape.folder / shape.file(shape.first)
        text = file.read_text()
        if is_first or (text.startswith(TABLE) and file.parent.name != "marts"):
            columns = f"columns:\n  id: {{checks: [unique, not_null]{', tags: [pii]' * is_first}}}\n---*/"
            file.write_text(text.replace("---*/", columns, 1) if "---*/" in text else f"/*---\n{columns}\n{text}")
    kept = f"/*---\nwrite: {{strategy: scd2, key: id}}\n---*/\nselect * from {shape.first}"
    write(shape.folder, {"models/kept/versions.sql": kept})
    cost(headwater("run"), shape.folder)
    cost(headwater("test", "--generate", shape.last, "--output", "draft.yml"), shape.folder)
    draft = (shape.folder / "draft.yml").read_text()
    write(shape.folder, {"tests/all.yml": "".join(f"test_{n}_{draft}" for n in range(UNIT_TESTS))})
    first = shape.folder / shape.file(shape.first)
    for left_out, command in ((7, ["run"]), (8, ["run", "--env", "dev"])):
        first.write_text(first.read_text().replace("id is not null", f"id is not null and id <> {left_out}"))
        cost(headwater(*command), shape.folder)


def command_lines(shape):
    """The commands by their labels. Those that change the project come last."""
    first, last, column, file = shape.first, shape.last, f"{shape.last}.{shape.column}", shape.file(shape.last)
    return {
        "ls": "ls",
        "doctor": "doctor",
        "render": f"render {last}",
        "explain": f"explain {last}",
        "show": f"show {last} --env dev",
        "query": f"query 'from {last}' --env dev",
        "history": "history",
        "export": f"export {last} out/last.parquet",
        "orchestrate airflow": "orchestrate airflow --output out/airflow.py",
        "orchestrate dagster": "orchestrate dagster --output out/dagster.py",
        "env list": "env list",
        "diff, one model": f"diff {last} --env dev",
        "diff, all": "diff --env dev",
        "verify": "verify --against-connection copy.duckdb",
        "changes": "changes kept.versions",
        "check": "check --env dev",
        "freshness": "freshness",
        f"test, {UNIT_TESTS} tests": "test",
        "test --generate": f"test --generate {last}",
        "lint": "lint",
        "dag": "dag",
        "dag as SVG": "dag --format svg",
        "lineage, one column": f"lineage {column}",
        "lineage, one model": f"lineage {last}",
        "lineage, all": "lineage",
        "lineage, all, again": "lineage",
        "impact": f"impact {first}.id",
        "tags": "tags",
        "docs": "docs --output out/site",
        "docs, again": "docs --output out/site",
        "trace": "trace models --dialect duckdb",
        "transpile": f"transpile {file} --from duckdb --to postgres",
        "parse": f"parse {file} --dialect duckdb",
        "format --check": "format --check",
        "rename --dry-run": f"rename {first}.id own_id --dry-run",
        "mcp": "mcp",
        "schema": "schema project",
        "completion": "completion bash",
        "init": "init out/new",
        "env drop": "env drop dev",
        "env prune": "env prune",
        "rollback": "rollback",
        "erase": f"erase {first}.id 3 --yes",
    }


def api_calls(shape):
    return {
        "models": lambda project: project.models(),
        "lineage": lambda project: project.lineage(f"{shape.last}.{shape.column}"),
        "impact": lambda project: project.impact(f"{shape.first}.id"),
        "render": lambda project: project.render(shape.last),
        "query": lambda project: project.query(f"from {shape.last}"),
        "lint": lambda project: project.lint(),
        "test": lambda project: project.test(),
    }


def routes(shape):
    """The path of each request, with the body if it has one."""
    file = shape.file(shape.last)
    return {
        "first request": ("/api/app/overview", None),
        "models": ("/api/models", None),
        "lineage": (f"/api/lineage/{shape.last}.{shape.column}", None),
        "impact": (f"/api/impact/{shape.first}.id", None),
        "index": ("/api/app/index", None),
        "cards": ("/api/app/cards", {"tables": [shape.first, shape.last]}),
        "quotes": (f"/api/app/quotes?table={shape.last}", None),
        "tagged": ("/api/app/tagged?tag=pii", None),
        "page": (f"/api/app/page?table={shape.first}", None),
        "activity": (f"/api/app/activity?table={shape.last}", None),
        "rows": (f"/api/app/rows?table={shape.last}", None),
        "differing": ("/api/app/differing?env=dev", None),
        "draft": ("/api/app/draft", {"path": file, "text": (shape.folder / file).read_text() + "\n-- more"}),
        "plan": ("/api/app/plan", {"environment": "prod"}),
    }


def cost(command, folder, talk=None):
    """The seconds of a command, and the peak MB of its largest process. It may find faults, and not fail."""
    with TemporaryFile("w+") as said:
        output, started = subprocess.PIPE if talk else subprocess.DEVNULL, time.perf_counter()
        process = subprocess.Popen(
            command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=output, stderr=said, text=True
        )
        with process.stdin:
            if talk:
                talk(process)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        said.seek(0)
        if process.returncode and re.search(r"(?mi)^(error|traceback)", complaint := said.read()):
            sys.exit(f"{command} failed:\n{complaint[-2000:]}")
    return seconds, usage.ru_maxrss // 1024


def ask_as_agent(shape, server):
    calls = [("list", {}), ("describe", {"model": shape.last}), ("trace", {"name": f"{shape.last}.{shape.column}"})]
    messages = [{"id": 0, "method": "initialize", "params": HELLO}, {"method": "notifications/initialized"}]
    for number, (name, arguments) in enumerate(calls, 1):
        messages.append({"id": number, "method": "tools/call", "params": {"name": name, "arguments": arguments}})
    for message in messages:
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        if "id" in message and (answer := json.loads(server.stdout.readline()))["result"].get("isError"):
            sys.exit(f"{message} failed: {answer}")


def on_command_line(shape, wanted):
    for label, line in command_lines(shape).items():
        if wanted(label):
            if not label.endswith("again"):
                forget_quotes(shape)
            talk = (lambda server: ask_as_agent(shape, server)) if label == "mcp" else None
            yield label, cost(headwater(*shlex.split(line)), shape.folder, talk)


def forget_quotes(shape):
    """Keep one figure from gaining by what the command before it has kept."""
    shutil.rmtree(shape.folder / ".headwater/quotes", ignore_errors=True)


def in_python(shape, wanted):
    for label in filter(lambda label: wanted(f"API {label}"), api_calls(shape)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield f"API {label}", process.submit(second_call, shape, label).result()


def second_call(shape, label):
    """The cost of a call in a program that has made it before, and so has imported what it needs."""
    from headwater import Project

    project, call = Project(shape.folder), api_calls(shape)[label]
    call(project)
    started = time.perf_counter()
    call(project)
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def over_http(shape, wanted):
    """The time of each request, and the server's peak memory so far."""
    asked = {f"HTTP {label}": request for label, request in routes(shape).items() if wanted(f"HTTP {label}")}
    if not asked:
        return
    forget_quotes(shape)
    command, pipes = headwater("serve", "--port", "0"), {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=shape.folder, env=ENVIRONMENT, text=True, **pipes) as server:
        try:
            address, _, token = server.stdout.readline().strip().partition("/?token=")
            headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
            for label, (path, body) in asked.items():
                started = time.perf_counter()
                request = Request(address + path, body and json.dumps(body).encode(), headers)
                with build_opener(ProxyHandler({})).open(request) as answer:
                    answer.read()
                yield label, (time.perf_counter() - started, peak_megabytes(server.pid))
        finally:
            server.terminate()


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


def importing(folder, size, wanted):
    for tool in filter(lambda tool: wanted(f"import {tool}"), ("dbt", "sqlmesh")):
        make_project(folder / tool, size, tool)
        yield f"import {tool}", cost(headwater("import", tool, tool, "--output", f"from_{tool}"), folder)


def costs(name, size, kept, wanted):
    """The cost of everything that is wanted, by its label, on a copy of the project in `kept`."""
    made, notes = kept / f"{name}-{size}", kept / f"{name}-{size}.json"
    if not notes.exists():
        shutil.rmtree(made, ignore_errors=True)
        furnish(shape := SHAPES[name](made, size))
        notes.write_text(json.dumps([shape.first, shape.last, shape.column]))
    with TemporaryDirectory() as folder:
        shape = Shape(shutil.copytree(made, Path(folder, "project")), *json.loads(notes.read_text()))
        shutil.copy(shape.folder / "warehouse.duckdb", shape.folder / "copy.duckdb")
        cost(headwater("compile"), shape.folder)
        found = {"baseline": min(cost([sys.executable, "-c", PARSE], shape.folder) for _ in range(3))}
        for way in (in_python, over_http, on_command_line):
            found.update(way(shape, wanted))
        return found | dict(importing(Path(folder), size, wanted) if name == "layers" else ())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--size", type=int, default=1000)
    parser.add_argument("--only", default="", metavar="PATTERN", help="time only what has such a label")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="make the projects here, or use those that are here")
    arguments = parser.parse_args()
    wanted = re.compile(arguments.only).search
    with TemporaryDirectory() as scratch:
        kept = (arguments.keep or Path(scratch)).resolve()
        for name in arguments.shapes:
            small, large = (costs(name, size, kept, wanted) for size in (arguments.size // 10, arguments.size))
            print(f"\n{f'{name}, {arguments.size}':<24} a tenth: s       s  baselines  growth      MB")
            for label, (seconds, megabytes) in large.items():
                ratio, growth = seconds / large["baseline"][0], seconds / max(small[label][0], 0.01)
                figures = f"{small[label][0]:10.2f} {seconds:7.2f} {ratio:10.2f} {growth:7.1f} {megabytes:7}"
                print(f"{label:<24} {figures}", flush=True)


if __name__ == "__main__":
    main()
