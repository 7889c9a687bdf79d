"""Grants, row policies and masks as values, and the conditions that policies are made of."""
