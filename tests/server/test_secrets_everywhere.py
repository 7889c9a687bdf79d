"""No command, route or file of Headwater's holds a secret, or what a template has made of one."""

import base64
import re

import pytest
from click.testing import CliRunner

from headwater.cli import main
from headwater.server import private, public
from tests.workbench import model

SECRET = "env_var('API_SECRET')"
PIECES = re.compile(r"Qx7Zk9|Wv3Jm5|5mJ3vW|Tb8Nc2|Hy6Rd4", re.IGNORECASE)
FORMS = [SECRET, f"{SECRET}.split('-')[1]", f"{SECRET}[:6] | upper", f"{SECRET} | reverse", "db_password[3:]"]
TEXT = " || ".join(f"'{{{{ {form} }}}}'" for form in FORMS)
PATH = "models/m/a.sql"
HOOK = f"post_sql: [\"delete from {{{{ this }}}} where h = '{{{{ {SECRET}[7:] }}}}'\"]"
MODEL = model(
    f"select id, md5({TEXT} || '{{{{ env_var('TENANT') }}}}') as h -- salted with {{{{ {SECRET}[7:] }}}}\nfrom raw.t",
    f"materialized: table\nwrite: {{strategy: scd2, key: [id]}}\n{HOOK}",
)
FILES = {
    ".env": "API_SECRET=Qx7Zk9-Wv3Jm5\nTENANT=tenant-Lp1Gf0\nDB=pw_Tb8Nc2Hy6Rd4",
    "seeds/raw/t.csv": "id\n1\n",
    PATH: MODEL,
    "models/m/fails.sql": model(f"select cast('{{{{ {SECRET}[7:] }}}}' || id as int) as n from raw.t"),
    "models/m/checked.sql": model(
        "select 'x' as h", f"checks: [{{expression: {{sql: \"h = '{{{{ {SECRET}[:6] }}}}'\"}}}}]"
    ),
}
SPEAK_A_PROTOCOL = {"lsp", "mcp"}
"""Their answers are searched for secrets in tests/editing."""
READ_NO_PROJECT = {"completion", "import", "init", "schema", "serve"}


def with_secrets(project):
    project.configure("vars: {db_password: '${DB}'}")
    return project.write(FILES)


def leaks(said):
    return {where: found for where, text in said.items() if (found := PIECES.findall(text))}


def test_no_command_and_no_stored_file_holds_a_piece_of_a_secret(project, tmp_path, monkeypatch):
    file = str(with_secrets(project).root / PATH)
    commands = [
        *(["compile"], ["run"], ["check"], ["history"], ["ls"], ["dag"], ["lint"], ["tags"], ["freshness"], ["doctor"]),
        *(["lineage", "m.a"], ["lineage", "--format", "openlineage"], ["impact", "raw.t"], ["render", "m.a"]),
        *(["changes", "m.a"], ["query", "select * from m.a"], ["export", "m.a", str(tmp_path / "a.csv")]),
        *(["test", "--generate", "m.a"], ["test"], ["adopt", "m.a"], ["docs", "--output", str(tmp_path / "site")]),
        *(
            ["orchestrate", "dagster", "--output", str(tmp_path / "dagster")],
            ["parse", file],
            ["trace", file],
            ["transpile", file, "--from", "duckdb", "--to", "postgres"],
        ),
        *(["format", "--check"], ["edit"], ["plan", "m.a"], ["plan", "m.a", "--yes", "--env", "dev"]),
        *(["diff", "m.a", "--env", "dev"], ["env", "list"], ["rollback"], ["abandon", "m.a"]),
        *(
            ["explain", "m.a"],
            ["show", "m.a"],
            ["erase", "m.a.h", "1"],
            ["rename", "m.a.h", "hashed", "--dry-run"],
            ["verify", "--against-schema", "raw"],
        ),
    ]
    assert {command[0] for command in commands} - {"edit"} == main.commands.keys() - READ_NO_PROJECT - SPEAK_A_PROTOCOL
    monkeypatch.chdir(project.root)

    def output(*arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False).output

    said = {}
    for command in commands:
        if command == ["edit"]:
            project.edit(PATH, "md5(", "md5('new' || ")
            continue
        said[" ".join(command)] = output(*command)
        takes_json = any("json" in getattr(each.type, "choices", ()) for each in main.commands[command[0]].params)
        if takes_json and "--format" not in command:
            said[" ".join([*command, "json"])] = output(*command, "--format", "json")
    assert [name for name, text in said.items() if "Usage:" in text] == []
    assert "'***' || '***' || '***'" in said["render m.a"]
    written = [*(project.root / ".headwater").iterdir(), *project.root.glob("tests/**/*.*")]
    written += (tmp_path / "site").glob("data/*.js")
    written += (tmp_path / "dagster").iterdir()
    said |= {path.name: path.read_bytes().decode("latin-1") for path in written if path.is_file()}
    state = project.sql("select table_name from information_schema.tables where table_schema = 'headwater'")
    said |= {name: str(project.sql(f"select * from headwater.{name}")) for (name,) in state}
    said["comments"] = str(project.comments("m.a"))
    assert leaks(said) == {}


def test_a_model_with_a_piece_of_a_secret_is_rebuilt_only_when_the_secret_changes(project):
    with_secrets(project).run("+m.a")
    assert project.json("plan", "m.a")["changes"] == []
    project.edit(".env", "Wv3Jm5", "Other1")
    assert [each["model"] for each in project.json("plan", "m.a")["changes"]] == ["m.a"]


def test_no_route_holds_a_piece_of_a_secret_and_a_guest_sees_no_environment_variable(project, serve):
    with_secrets(project).run(status=1)
    served, said = serve(project), {}
    project.edit(PATH, "md5(", "md5('new' || ")
    text = {"path": PATH, "text": MODEL}
    bodies = {"cards": {"tables": ["m.a", "m.checked"]}, "draft": text, "rows": text, "plan": {"environment": "prod"}}
    bodies["completions"] = {**text, "offset": MODEL.index("id, md5")}
    for who in ("guest", "owner"):
        for endpoint in (*public.ENDPOINTS, *private.ENDPOINTS):
            body = bodies.get(endpoint.path.rpartition("/")[2], {}) if endpoint.takes else None
            path, asked = (
                endpoint.path.replace("{name}", "m.a"),
                {"table": "m.a", "column": "h", "tag": "pii", "path": PATH},
            )
            said[who, path] = getattr(served, who).request(endpoint.method, path, params=asked, json=body).text
    assert leaks(said) == {}
    assert {where for where, answer in said.items() if "Lp1Gf0" in answer} >= {("owner", "/api/app/page")}
    assert [path for (who, path), answer in said.items() if who == "guest" and "Lp1Gf0" in answer] == []


def test_a_column_named_after_a_secret_is_refused_and_its_name_is_shown_nowhere(project, serve, tmp_path):
    unnamed = f"select id, md5(id || '{{{{ {SECRET} }}}}'), '{{{{ {SECRET}[7:] }}}}' || id from raw.t"
    files = {name: FILES[name] for name in (".env", "seeds/raw/t.csv")}
    project.write(files | {PATH: unnamed, "models/m/b.sql": "select * from m.a"})
    assert project.fails("compile").count("name would hold a secret") == 2
    commands = [
        *(["lineage", "m.b", "--format", form] for form in ("text", "json", "mermaid", "openlineage")),
        *(["impact", "raw.t.id"], ["ls", "--format", "json"], ["lint"], ["docs", "--output", str(tmp_path / "site")]),
    ]
    said = {" ".join(command): project.cli(*command).output for command in commands}
    assert "***" in said["lineage m.b --format json"]
    written = [*(tmp_path / "site").glob("data/*.js"), *(project.root / ".headwater").iterdir()]
    said |= {path.name: path.read_bytes().decode("latin-1") for path in written if path.is_file()}
    served = serve(project)
    for endpoint in (each for each in (*public.ENDPOINTS, *private.ENDPOINTS) if not each.takes):
        path = endpoint.path.replace("{name}", "m.a")
        said[path] = served.owner.request(endpoint.method, path, params={"table": "m.a"}).text
    said["draft"] = served.owner.post("/api/app/draft", json={"path": PATH, "text": f"{unnamed} limit 1"}).text
    assert leaks(said) == {}


@pytest.mark.parametrize("before", ["", "a", "ab", "user:"])
def test_a_secret_in_base64_is_hidden_in_errors_and_in_the_history(project, monkeypatch, before):
    secret = "Zq8~Wv3Jm5>>Lp1?Gf0"
    monkeypatch.setenv("API_TOKEN", secret)
    query = f"select error('refused ' || base64(encode('{before}' || '{{{{ env_var('API_TOKEN') }}}}'))) as n"
    project.write({"models/m/a.sql": f"create table m.a as {query}"})
    said = f"{project.run(status=1)} {project.json('history')}"
    assert "refused " in said
    assert base64.b64encode(f"{before}{secret}".encode()).decode()[8:20] not in said
