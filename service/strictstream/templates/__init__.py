"""The `template` strategy: extracts a recurring layout by rules that are learned from verified documents."""
