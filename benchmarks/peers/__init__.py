"""The other tools. All but `launch` and `experts` runs in a peer's own environment, without Rondel."""
