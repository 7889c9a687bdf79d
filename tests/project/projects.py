"""Small projects on disk."""

from headwater.errors import HeadwaterError
from headwater.project.load import load_models
from headwater.project.settings.config_file import load_config


def write(root, files):
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    if not (root / "headwater.yml").exists():
        (root / "headwater.yml").write_text("name: shop\n")
    return root


def load(root, files, known=None, dialect="duckdb", **options):
    """The models by name, of a project that has no problems."""
    by_path = {model.path: model for model in (known or {}).values()}
    models, problems = load_models(load_config(write(root, files), **options), dialect, by_path)
    assert problems == []
    return {model.name: model for model in models}


def errors(root, files, **options):
    """The project's problems as the user sees them."""
    try:
        return "\n".join(map(str, load_models(load_config(write(root, files), **options), "duckdb")[1]))
    except HeadwaterError as failure:
        return str(failure)


def with_frontmatter(frontmatter, sql="select 1 as id"):
    return f"/*---\n{frontmatter}\n---*/\n{sql}"


def squeezed(sql):
    return " ".join(sql.split())
