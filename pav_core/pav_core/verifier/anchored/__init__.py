"""The recipe that starts from the user's fixed horizon, and leaves it only on evidence."""
