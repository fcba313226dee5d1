"""Checks the rig before anything moves."""
