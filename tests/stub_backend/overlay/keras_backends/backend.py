def name_in_use():
    return ""
