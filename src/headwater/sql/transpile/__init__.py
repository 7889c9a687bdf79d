"""Translates SQL between dialects. Each `to_ENGINE.py` corrects sqlglot for one target."""
