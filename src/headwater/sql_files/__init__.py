"""Commands on plain SQL files, which need no project and no warehouse: trace, format, transpile and parse."""
