"""Carries out a Plan. It emits events and prints nothing."""
