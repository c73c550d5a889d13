"""The review app: server-rendered pages, with scripts and styles that need no build step."""
