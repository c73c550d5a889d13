"""Converters: each finds the spans that convert to a value under one family of units or formats."""
