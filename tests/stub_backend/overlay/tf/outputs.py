def flatten(returned, inventory):
    """A step returns one array, or a flat dict of them."""
    if isinstance(returned, dict):
        return returned
    return {"output": returned}
