"""The `einvoice` strategy: maps UBL and CII to the shipped invoice, with no model call."""
