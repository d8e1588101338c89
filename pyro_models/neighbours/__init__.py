"""The nearest-neighbour graph, on which both the map and the clusters stand."""
