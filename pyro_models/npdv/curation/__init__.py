"""What a user does with a finished fit: name and merge its clusters, tabulate them, and add rows."""
