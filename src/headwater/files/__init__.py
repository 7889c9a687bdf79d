"""Seeds and file sources in, exports out."""
