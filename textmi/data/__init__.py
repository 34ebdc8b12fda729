"""A corpus once it is read: its profile, groups, splits and tokens."""
