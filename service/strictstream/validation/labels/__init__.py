"""Checks that each value stands under its own field's label, and that no labelled value is omitted."""
