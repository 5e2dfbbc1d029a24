"""The measures, with one module for each group of figures."""
