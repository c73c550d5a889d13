"""Handlers turn one consumed record into a result."""
