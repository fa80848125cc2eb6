"""Make a case of a script that nobody rewrote. `training` takes those that train, and `flat` all others."""
