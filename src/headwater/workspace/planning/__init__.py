"""What comes before and around a plan: its inputs, the checks on them, and the rounds in which it is made."""
