"""Values that cases import, so that their own files do not show them."""

WRAP = False
RESEED = True
