"""Electrokinetics: two species of ions and their potential, in one fluid or in two."""
