"""Leads an operator through rollouts and blind comparisons."""
