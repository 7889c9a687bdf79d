"""SQL as text and as trees: parsing, quoting, splicing, transpiling and formatting."""
