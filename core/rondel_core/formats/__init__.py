"""Files that data leaves Rondel in."""
