"""What the API lists. Each query reads one page through an index, from the sort key of the page before."""
