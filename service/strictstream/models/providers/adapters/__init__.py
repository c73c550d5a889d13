"""The wire formats: how a call is written, and how its reply is read."""
