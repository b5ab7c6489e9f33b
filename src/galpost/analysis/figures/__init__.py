"""The figures of reports and of single galaxies."""
