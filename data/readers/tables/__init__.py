"""From the cells of any tabular format to a data set."""
