"""Each suite has `measure(bench)`, which yields one record per trial, and `report(trials)`."""
