"""From cutouts to posteriors, by a trained network."""
