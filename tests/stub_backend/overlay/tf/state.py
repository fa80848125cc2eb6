def same_bits(a, b):
    return a.tobytes() == b.tobytes()
