"""What stages run on: the cache, rows on disk, executors, the budget and the device."""
