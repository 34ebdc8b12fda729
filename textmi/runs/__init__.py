"""Run folders: making, opening and checking them."""
