"""What `compare` prints. `model.Upgrade` holds what there is to say, and each format has a module that lays it out."""
