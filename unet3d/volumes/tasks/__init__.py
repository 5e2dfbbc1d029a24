"""Raw tasks in the layouts of the Decathlon and nnU-Net: how their cases are found, checked, scaled and cached."""
