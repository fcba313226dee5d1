"""The `pav` command."""
