"""Features from texts and table columns, and keywords for clusters."""
