"""From a chunk to motion that keeps the limits and ends at rest."""
