"""The server for coding agents, over the Model Context Protocol."""
