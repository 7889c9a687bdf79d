"""The open connections of a project, with its state and locks."""
