"""The syntax of input files, and the keys of the fluid and the colloids."""
