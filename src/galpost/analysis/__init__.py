"""Checking, comparing and drawing results."""
