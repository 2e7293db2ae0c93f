"""Measurements taken from a result."""
