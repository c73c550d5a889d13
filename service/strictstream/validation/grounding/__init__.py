"""Grounding: locates each predicted value in the document text."""
