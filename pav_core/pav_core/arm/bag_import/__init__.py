"""Episodes from bags that hold only an arm's cameras, joints and commands."""
