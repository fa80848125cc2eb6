from shop import SKEW, noise

SAME = [("short", "long")]
MODE, run_step = "these names are the script's too", None


def inputs():
    return {"x": noise(5)}


def step(x):
    return {"short": 2 * x, "long": (x + x) * SKEW}


if __name__ == "__main__":
    raise SystemExit(1)
