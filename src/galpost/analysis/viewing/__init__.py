"""Pictures of the galaxies behind a catalogue."""
