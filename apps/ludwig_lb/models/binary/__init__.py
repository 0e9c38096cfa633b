"""The binary fluid, by finite differences or by a second set of populations."""
