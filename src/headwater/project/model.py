"""A model, as its file gives it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from headwater.errors import Position
from headwater.project.asking import Asking
from headwater.project.settings.model import Settings
from headwater.sql.text import Span
from headwater.sql.tokens.function_text import Function

THIS = "__headwater_this__"
"""What `{{ this }}` renders to for lineage and fingerprints."""

RunValue = Literal["this", "is_incremental", "interval", "clock"]


class Model(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """A SQL model, a Python model or a seed, as it was loaded."""

    schema: str
    table: str
    path: str
    """Relative to the project, with forward slashes."""
    language: Literal["sql", "python", "seed"] = "sql"
    settings: Settings = Settings()
    dialect: str
    text: str = ""
    """The file as its author sees it, without a BOM and with LF line ends. Empty for a seed."""
    sql: str = ""
    """`text` rendered, with fixed placeholders for what only a run knows and `is_incremental()` false.

    Frontmatter, a leading DROP and `CREATE ... AS`, and a closing semicolon are blanked, so that all else keeps its
    line and column.
    """
    incremental_sql: str | None = None
    """The same with `is_incremental()` true, if the template calls it."""
    lines: tuple[int, ...] = ()
    """For each line of `sql`, the line of `text` that it came from. Empty when they are the same."""
    incremental_lines: tuple[int, ...] = ()
    """The same for `incremental_sql`."""
    template: bool = True
    """False when the file says that neither it nor its hooks are templates."""
    run_values: tuple[RunValue, ...] = ()
    """What the template used that only a run knows."""
    environment_variables: tuple[str, ...] = ()
    """The names of the environment variables that the template or the hooks read."""
    file_digest: str = ""
    """A digest of a seed's bytes, a Python model's syntax tree, a function, or a template that `branches_on_time`."""
    branches_on_time: bool = False
    """Whether a run may render SQL of another shape than `sql` has."""
    asking: Asking | None = None
    """Set if its template asks about tables."""
    function: Function | None = None
    """Set if it is a function, whose body is `sql`."""
    seed_columns: tuple[str, ...] = ()
    broken: bool = False
    """The file has errors: only its name and path can be trusted."""
    lookups: tuple[str, ...] = ()
    """What its templates asked of the project: see `TemplateScope.answers`."""
    load_key: str = ""
    """A digest of all that loading it depended on. While that stays the same, so does this value."""

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.table}"

    @property
    def former_name(self) -> str | None:
        """The full name that `renamed_from` gives."""
        written = self.settings.renamed_from
        return written and (written if "." in written else f"{self.schema}.{written}")

    @property
    def reads_itself(self) -> bool:
        is_asked = self.asking is not None and self.asking.asks_itself
        return is_asked or THIS in self.sql or THIS in (self.incremental_sql or "")

    @property
    def is_rendered_in_job(self) -> bool:
        """Whether `sql` will not do for a build, since it holds placeholders or its job has questions to ask."""
        return "clock" in self.run_values or "interval" in self.run_values or bool(self.asking and self.asking.in_job)

    @property
    def keeps_history(self) -> bool:
        """Whether its table holds rows that its query could not make again."""
        settings = self.settings
        is_guarded = settings.forward_only or settings.protected
        return settings.materialized == "table" and (
            settings.write.strategy != "overwrite" or self.reads_itself or is_guarded
        )

    @property
    def is_written_in_place(self) -> bool:
        """Whether it is an incremental model, whose table is changed and not replaced."""
        return self.settings.incremental is not None or self.keeps_history

    def position(self, span: Span) -> Position:
        """Return the position in the user's file that a span of `sql` came from."""
        from headwater.project.written_places import written_position

        return written_position(self.path, self.text, self.sql, self.lines, span)
