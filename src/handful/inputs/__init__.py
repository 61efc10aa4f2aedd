"""What users pass in is checked here, once, and refused by name."""
