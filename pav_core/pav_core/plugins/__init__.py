"""What enters through entry points. No other package imports it."""
