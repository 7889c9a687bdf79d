"""Joins the stages. `headwater/__init__.py` names the part of it that is public."""
