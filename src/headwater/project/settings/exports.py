"""The `export` setting: its keys, and its format and options with their defaults filled in."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from msgspec import Struct

from headwater.digests import Canonical
from headwater.errors import Position, did_you_mean, error
from headwater.project.settings.declare import Setting, list_of, mapping_of
from headwater.project.settings.fields import YamlNode
from headwater.project.settings.forms import FLAG, FREE, TEXT, TEXTS
from headwater.project.text_files import extension

_TEXT_CODECS = ("none", "gzip", "zstd")
_CSV = {"header": bool, "separator": str, "null_text": str, "escape_formulas": bool}
_SHEET = {"header": bool, "sheet": str}
_FORMATS: dict[str, tuple[tuple[str, ...], Mapping[str, type]]] = {
    "csv": (_TEXT_CODECS, _CSV),
    "tsv": (_TEXT_CODECS, _CSV),
    "json": (_TEXT_CODECS, {"array": bool}),
    "jsonl": (_TEXT_CODECS, {}),
    "parquet": (("snappy", "zstd", "gzip", "none"), {}),
    "avro": (("deflate", "bzip2", "xz", "none"), {}),
    "orc": (("zlib", "snappy", "zstd", "lz4", "none"), {}),
    "xlsx": (("none",), _SHEET),
    "xls": (("none",), _SHEET),
}
"""For each, its kinds of compression with the default first, and its other options."""
_ALIASES = {"ndjson": "jsonl", "excel": "xlsx"}
_CODEC_ENDINGS = {".gz": "gzip", ".zst": "zstd"}
_SHEET_NAME = re.compile(r"(?!')[^\[\]:*?/\\]{1,31}(?<!')")


class Export(Canonical, frozen=True):
    """One file or folder to write, as the model gives it."""

    path: Annotated[
        str, Setting(TEXT, "A file or folder, here or on an object store. It may be a template.", required=True)
    ]
    format: Annotated[str | None, Setting(TEXT, "Default: by the path's ending.")] = None
    single_file: Annotated[bool | None, Setting(FLAG, "One file rather than a folder of parts.")] = None
    partition_by: Annotated[tuple[str, ...], Setting(TEXTS, "A folder for each value of these columns.")] = ()
    options: Annotated[dict[str, Any], Setting(FREE, "Those of the format.")] = {}
    only: Annotated[bool, Setting(FLAG, "Write the file and publish no table.")] = False


class ExportForm(Struct, frozen=True, kw_only=True):
    """An export with every default filled in."""

    format: str
    compression: str
    single_file: bool
    partition_by: tuple[str, ...]
    header: bool = True
    separator: str = ","
    null_text: str = ""
    escape_formulas: bool | None = False
    """None escapes only what a spreadsheet would run, and True all text that starts as a formula can."""
    array: bool = False
    sheet: str = "Sheet1"

    @property
    def ending(self) -> str:
        """The ending of the files in a folder, without the first dot."""
        packed = [ending for ending, codec in _CODEC_ENDINGS.items() if codec == self.compression]
        return self.format + "".join(packed if self.format not in ("parquet", "orc") else ())


def form_of(export: Export, position: Position | None = None) -> ExportForm:
    """Check an export's format and options, and fill in their defaults."""
    codec = _CODEC_ENDINGS.get(extension(export.path))
    format_ = _format(export, export.path.rpartition(".")[0] if codec else export.path, position)
    codecs, kinds = _FORMATS[format_]
    options: dict[str, Any] = {
        "compression": codec or codecs[0],
        "separator": "\t" if format_ == "tsv" else ",",
        "array": format_ == "json",
        "escape_formulas": None if "escape_formulas" in kinds else False,
        **export.options,
    }
    _check_options(format_, export.options, {"compression": str, **kinds}, position)
    options["separator"] = {"tab": "\t", "\\t": "\t"}.get(options["separator"], options["separator"])
    if export.single_file and export.partition_by:
        raise error("an export with `partition_by` is a folder, not a single file", position, "remove `single_file`")
    is_folder = bool(export.partition_by) or export.path.endswith("/")
    single_file = not is_folder if export.single_file is None else export.single_file
    form = ExportForm(format=format_, single_file=single_file, partition_by=export.partition_by, **options)
    if single_file and is_folder:
        raise error(f"`{export.path}` is a folder, not a single file", position, "end the path with the file's name")
    if form.compression not in codecs:
        raise error(f"{format_} has no compression `{form.compression}`", position, f"it has {', '.join(codecs)}")
    if len(form.separator) != 1 or form.separator in '"\r\n\0':
        raise error("the option `separator` must be one character, or the word tab", position)
    if not _SHEET_NAME.fullmatch(form.sheet):
        raise error("a sheet's name has 1 to 31 characters, and none of [ ] : * ? / \\", position)
    return form


def _format(export: Export, name: str, position: Position | None) -> str:
    written = (export.format or extension(name.rstrip("/"))[1:]).lower()
    if (format_ := _ALIASES.get(written, written)) in _FORMATS:
        return format_
    known = ", ".join(_FORMATS)
    if export.format:
        hint = did_you_mean(written, _FORMATS) or f"the formats are {known}"
        raise error(f"the format `{export.format}` is not known", position, hint)
    raise error("the export's path does not tell its format", position, f"end it in one of {known}, or name the format")


def _check_options(
    format_: str, options: Mapping[str, Any], kinds: Mapping[str, type], position: Position | None
) -> None:
    for key, value in options.items():
        if key not in kinds:
            hint = did_you_mean(key, kinds) or f"it has {', '.join(kinds)}"
            raise error(f"an export to {format_} has no option `{key}`", position, hint)
        if not isinstance(value, kinds[key]):
            expected = "true or false" if kinds[key] is bool else "text, in quotes"
            raise error(f"the option `{key}` must be {expected}", position)


def _export(node: YamlNode) -> Export:
    export: Export = _EXPORT.read(node)
    if re.match(r"\w+://(?:[^/@]*:[^/@]*@|.*\?.*=)", export.path):
        raise error("an export's path may not hold credentials", Position(node.position.file), "put them in .env")
    form_of(export, node.position)
    return export


_EXPORT = mapping_of(Export)
EXPORTS = list_of(_EXPORT.read_with(_export))
