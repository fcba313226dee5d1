"""What every layer shares: observations, episodes, errors, settings and safe writes."""
