"""Types shared by the extraction, validation and scoring stages."""
