"""The episode loop, the selectors, learning on the job and the verdict."""
