"""All that knows filters of format 1. They are applied as they always were, and never fitted."""
