"""Transfers checked and compiled once, and the engine that replays them."""
