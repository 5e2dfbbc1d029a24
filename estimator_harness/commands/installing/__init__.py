"""What `run.sh` calls to add a script's packages and to build Horovod."""
