"""Records a script's launches in its run folder, and compares a launch with those that it continues."""
