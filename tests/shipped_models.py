"""Four kinds of model, saved with the baseline's Keras, for the tests of the runtimes and the back ends."""

import json
import subprocess
import sys
from pathlib import Path

KINDS = ("dense", "conv", "recurrent", "attention")
_SAVE = """
import keras
from keras import layers

keras.utils.set_random_seed(1)
stack = [layers.Dense(16, "tanh", name="first"), layers.Dropout(0.3), layers.Dense(7, name="second"), layers.Dense(3)]
keras.Sequential([keras.Input((8,)), *stack]).save("dense.keras")

stack = [layers.Conv2D(6, 3), layers.BatchNormalization(), layers.ReLU(), layers.MaxPool2D(), layers.Flatten()]
keras.Sequential([keras.Input((12, 12, 3)), *stack, layers.Dense(3, "softmax")]).save("conv.keras")

keras.Sequential([keras.Input((5, 4)), layers.LSTM(6), layers.Dense(2)]).save("recurrent.keras")

x = keras.Input((5, 8))
y = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 4)(x, x))
keras.Model(x, [layers.Dense(2)(y) for _ in range(12)]).save("attention.keras")
"""

FIT = """
import keras
import numpy as np
from keras import layers

x = np.random.rand(64, 6).astype("float32")
y = np.random.randint(0, 3, 64)
stack = [layers.Dense(8, "tanh"), layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(3, "softmax")]
model = keras.Sequential([keras.Input((6,)), *stack])
model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(x, y, batch_size=16, epochs=2)
"""


def save_models(project):
    project.matrix(cases='["mlp-drift"]')
    project.tfmatrix("build")
    command = [sys.executable, "-B", "-S", "-c", _SAVE]
    subprocess.run(command, cwd=project.folder, env=project.environment_variables(), check=True, capture_output=True)


def entries(kinds=KINDS):
    return ", ".join(f'{{ model = "{kind}.keras" }}' for kind in kinds)


def explanation(project, *words):
    return json.loads(project.tfmatrix("explain", "--format", "json", *words).stdout)


def reproduce(project, addition, status):
    """Run the bug report's script with the packages of the environment that has an addition, such as `jax`."""
    (lock,) = (project.folder / "images/locks").glob(f"*2.21.0*_{addition}.txt")
    (built,) = [path for path in project.cache.root.glob("environments/*/lock.txt") if _is_same(path, lock)]
    command = [sys.executable, "-B", "-S", project.folder / "bug-report/reproduce.py"]
    variables = {"PYTHONPATH": str(built.parent / "site-packages")}
    done = subprocess.run(command, cwd="/", env=variables, capture_output=True, text=True)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr[-3000:]}"


def _is_same(one: Path, other: Path):
    return one.read_bytes() == other.read_bytes()
