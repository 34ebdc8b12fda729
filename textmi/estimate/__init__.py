"""Per-token bits into estimates, intervals, bounds and warnings. It knows only `Scorer`."""
