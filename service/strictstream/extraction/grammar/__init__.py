"""The grammar strategy's reply format: its GBNF, prompt, parser and serializer."""
