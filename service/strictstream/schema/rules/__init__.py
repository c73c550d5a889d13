"""Validation rules beyond types. Schema authors import them from `strictstream.validators`."""
