"""How well `--cost` measures: a step that does 4 times the work, and a cell against its own twin.

Usage: cost.py [TRIES]. The twins are timed that often, and the slower step once for every five tries.
"""

import sys

import harness

CASE = """
import os
ROUNDS = int(os.environ["ROUNDS"])

def inputs():
    return {"x": np.random.normal(size=(256, 256)).astype(np.float32) / 16}

def step(x):
    y = x
    for _ in range(4 * ROUNDS):
        y = tf.tanh(y @ x)
    return y
"""


def cost_against_baseline(project, usual, rounds):
    cells = f'env = [{{ ROUNDS = "{usual}" }}, {{ ROUNDS = "{rounds}", TWIN = "1" }}]'
    project.matrix(top='modes = "graph"', axes=cells)
    return project.run("--cost", status=None).one(against="baseline")["cost"]


def main(tries=20):
    with harness.project() as project:
        project.case("products", CASE)
        # These steps are long enough that the fixed cost of a call does not count.
        costs = [cost_against_baseline(project, usual=16, rounds=64) for _ in range(max(1, tries // 5))]
        ratios = [cost["step"]["ratio"] for cost in costs]
        print("4 times the work is reported as:", ", ".join(f"{ratio:.2f}" for ratio in ratios))

        twins = [cost_against_baseline(project, usual=1, rounds=1) for _ in range(tries)]
        quiet = [cost for cost in twins if not any(figure["clear"] for figure in cost.values())]
        print(f"A cell against its twin shows no clear change in {len(quiet)} of {tries} tries.")
    print(f"On {harness.machine()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
