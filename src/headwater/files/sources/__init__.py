"""Sources that are files: finding them, stamping them and keeping typed copies."""
