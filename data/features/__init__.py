"""From texts and table columns to rows of numbers, and from clusters back to words."""
