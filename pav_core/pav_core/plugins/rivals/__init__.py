"""Published horizon rules, to compare PAV with."""
