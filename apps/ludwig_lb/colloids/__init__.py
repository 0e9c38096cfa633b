"""Resolved spheres in the fluid, by bounce-back on links: see docs/colloids.md."""
