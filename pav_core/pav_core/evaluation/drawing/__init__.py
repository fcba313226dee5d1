"""Every chart that PAV draws: for `pav view`, the reports and the demo's video."""
