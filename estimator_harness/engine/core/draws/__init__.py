"""Makes the random draws of any graph a function of a seed and of state that is saved, and names what is left."""
