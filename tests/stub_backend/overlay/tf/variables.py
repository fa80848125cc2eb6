Inventory = dict  # there are no variables to find
