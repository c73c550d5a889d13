"""Checks in code whether a passage that the verifier quotes can support a value that is not printed."""
