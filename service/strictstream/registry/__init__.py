"""Optional input and output through a Schema Registry."""
