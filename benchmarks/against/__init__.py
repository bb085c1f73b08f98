"""Compares two programs, such as the builds of two commits, in speed and in output bits."""
