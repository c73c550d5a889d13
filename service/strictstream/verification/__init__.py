"""The verifier: a model call that decides what the rule-based checks leave undecided."""
