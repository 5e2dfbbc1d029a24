"""Several processes that train one model, through Horovod."""
