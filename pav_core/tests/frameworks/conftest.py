"""Each file here needs its framework's own environment, so it runs only when it is named."""

collect_ignore_glob = ["test_*.py"]
