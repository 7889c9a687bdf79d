"""The formatter, which lays SQL out and changes nothing else."""
