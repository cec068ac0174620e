"""The reader with no DALI graph, and the arguments that all the readers share."""
