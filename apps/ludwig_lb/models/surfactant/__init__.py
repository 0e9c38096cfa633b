"""A binary fluid with a soluble surfactant."""
