"""The language server: `editing` and `rename`, over the Language Server Protocol."""
