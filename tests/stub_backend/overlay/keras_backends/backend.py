def name_in_use():
    return ""


def keep_whole_tracebacks():
    pass
