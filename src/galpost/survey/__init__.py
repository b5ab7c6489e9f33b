"""Running a job over every galaxy of an input."""
