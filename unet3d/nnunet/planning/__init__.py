"""Chooses a plan (patch size, voxel spacing, crop and scaling), and preprocesses cases by that plan."""
