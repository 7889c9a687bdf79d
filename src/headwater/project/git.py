"""Asks git which commit a project's folder has checked out."""

from __future__ import annotations

from pathlib import Path

from msgspec import Struct


class Commit(Struct, frozen=True):
    """The commit that is checked out. Stored in the state."""

    id: str
    time: int
    """When it was committed, in seconds since 1970."""
    prefix: str = ""
    """The project's folder within the repository."""


def _is_in_repository(root: Path) -> bool:
    return any((folder / ".git").exists() for folder in (root, *root.absolute().parents))


def head_commit(root: Path) -> Commit | None:
    """Return None outside a repository, before its first commit, or where git cannot be run."""
    if not _is_in_repository(root) or not (head := _git(root, "log", "-1", "--no-show-signature", "--format=%H %ct")):
        return None
    id_, time = head.split()
    return Commit(id_, int(time), _git(root, "rev-parse", "--show-prefix") or "")


def is_ancestor(root: Path, commit: Commit) -> bool:
    """Tell whether the history that this clone has leads from `commit` to the one that is checked out."""
    return _git(root, "merge-base", "--is-ancestor", "--end-of-options", commit.id, "HEAD") is not None


def is_shallow(root: Path) -> bool:
    """Tell whether this clone lacks older commits."""
    return _git(root, "rev-parse", "--is-shallow-repository") == "true"


def _git(root: Path, *arguments: str) -> str | None:
    """Return what a git command prints, or None if it fails."""
    import subprocess

    try:
        done = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.strip()
