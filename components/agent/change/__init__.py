"""Changes this machine in place: it gets new files, and the boot's steps run again, on trial."""
