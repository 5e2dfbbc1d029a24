"""The training graph as one of several copies: averaged gradients and scaled losses."""
