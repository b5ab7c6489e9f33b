"""From a user's request to rows of cutouts."""
