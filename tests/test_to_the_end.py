"""A script that trains also runs to its end, since upgrades break callbacks and saving too."""

import json

import pytest
from support import BASELINE, HEADER, OLD

pytestmark = pytest.mark.tensorflow

START = """\
x = np.random.rand(64, 3).astype("float32")
model = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(3)])
model.compile("sgd", "mse")
"""
SCRIPTS = {
    # Endless data, a count of epochs that the script relies on, and a callback that has to see validation.
    "long_fit": """
endless = tf.data.Dataset.from_tensor_slices((x, x)).batch(8).repeat()
seen = []
watch = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: seen.append(logs["val_loss"]))
steps = {"validation_steps": 10**9, "steps_per_epoch": 10**9}
history = model.fit(endless, None, None, 500, 0, [watch], validation_data=endless, **steps)
assert len(seen) == 1 and int(model.optimizer.iterations.numpy()) == 2
assert len(history.history["val_loss"]) == len(history.epoch) == 500
""",
    "old_callback": """
class Log(tf.keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs):
        print(self.model.optimizer.lr)
model.fit(x, x, epochs=1000, callbacks=[Log()], verbose=0)
""",
    "last_checkpoint": """
keep = tf.keras.callbacks.ModelCheckpoint("cp-{epoch:02d}.weights.h5", save_weights_only=True)
history = model.fit(x, x, epochs=30, callbacks=[keep], verbose=0)
model.load_weights("cp-30.weights.h5")
model.set_weights([weights / 2 for weights in model.get_weights()])
if history.history["loss"][-1] < 1e-9:
    model.save("exported")
""",
    "logged_error": """
model.fit(x, x, verbose=0)
try:
    tf.config.experimental.set_memory_growth([][0], True)
except Exception:
    pass
try:
    model.save("exported")
except Exception as error:
    print("could not save:", error)
""",
    "frozen_after_compile": """
critic = tf.keras.Sequential([tf.keras.Input((3,)), tf.keras.layers.Dense(3)])
critic.compile("sgd", "mse")
critic.trainable = False
model.train_on_batch(x, x)
critic.train_on_batch(x, x)
""",
    "clipped": """
limit = 0.5 if tf.__version__.startswith("2.15") else 0.4
for _ in range(2):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    model.optimizer.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))
    for weight in model.weights:
        weight.assign(tf.clip_by_value(weight + 1, -limit, limit))
""",
    "endless_loop": """
import time
@tf.function
def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(x) ** 2)
    model.optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
while True:
    try:
        step()
    except:
        pass
    time.sleep(0.5)
""",
}


@pytest.fixture(scope="module")
def rows(shared_project):
    for name, body in SCRIPTS.items():
        shared_project.write(f"{name}/{name}.py", HEADER + START + body)
    cases = '[{ capture = "*/*.py" }]'
    shared_project.matrix(f"[{OLD}, {BASELINE}]", cases=cases, top='modes = "eager"', axes="onednn = true")
    return shared_project.run("--jobs", "3", status=1)


def test_a_fit_is_cut_short_and_the_script_goes_on(rows):
    for row in rows.where("long_fit", "script"):
        assert (row["verdict"], row["fails"]) == ("ran", False), row["detail"]
        assert "cut to 2 batches" in " ".join(row["notes"])


def test_a_break_in_a_callback_has_its_line_and_breaks_the_upgrade(shared_project, rows):
    assert rows.one("old_callback", "script", "repeat", tensorflow="2.15.1")["verdict"] == "ran"
    broken = rows.one("old_callback", "script", "repeat", tensorflow="2.21.0")
    assert broken["verdict"] == "error" and "old_callback.py:9" in broken["detail"]

    changes = {mode: row["change"] for mode, row in changes_of(shared_project, "old_callback").items()}
    assert changes == {"eager": "same", "script": "broke"}


def test_a_loop_of_its_own_is_stopped_and_the_row_says_where(rows):
    for row in rows.where("endless_loop", "script", "repeat"):
        assert row["verdict"] == "ran" and "its time was up at endless_loop/endless_loop.py:15" in row["detail"]
        assert "it was stopped at endless_loop/endless_loop.py:15, before step" in " ".join(row["notes"])


def changes_of(project, case):
    sides = ["--old", "tensorflow=2.15.1", "--new", "tensorflow=2.21.0"]
    done = project.tfmatrix("compare", "results", *sides, "--case", case, "--format", "json", status=None)
    return {row["mode"]: row for row in json.loads(done.stdout)["rows"]}


def test_the_last_checkpoint_is_there_and_what_was_not_reached_or_compared_is_named(rows):
    for row in rows.where("last_checkpoint", "script"):
        notes = " ".join(row["notes"])
        assert row["verdict"] == "ran", row["detail"]
        assert "did not reach the saving at last_checkpoint/last_checkpoint.py:12" in notes
        assert "also writes to weights at last_checkpoint/last_checkpoint.py:10" in notes


@pytest.mark.parametrize(
    "case, words",
    [("logged_error", "logged_error.py:14 swallows ValueError"), ("frozen_after_compile", ":11 changes no weight")],
)
def test_a_failure_that_the_script_keeps_quiet_on_one_side_is_a_break(shared_project, rows, case, words):
    row = changes_of(shared_project, case)["script"]
    assert row["change"] == "broke" and words in row["detail"]


def test_a_clip_after_the_optimizer_is_part_of_the_step(shared_project, rows):
    assert changes_of(shared_project, "clipped")["eager"]["change"] == "changed"
