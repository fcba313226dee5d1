"""Runs simulated episodes one after another."""
