"""Named inputs and outputs, with preprocessing layers that learn from the data, fed by a generator."""
import numpy as np
import tensorflow as tf
from tensorflow.keras import Input, Model, layers

rows = 48
table = {"age": np.random.uniform(18, 80, (rows, 1)), "income": np.random.lognormal(10, 1, (rows, 1)),
         "city": np.random.choice(["oslo", "lima", "pune", "graz"], (rows, 1)), "plan": np.random.randint(1, 5, (rows, 1))}
labels = {"spend": np.random.rand(rows, 1), "leaves": np.random.randint(0, 2, (rows, 1))}

steps = {"age": layers.Discretization(num_bins=4, output_mode="one_hot"), "income": layers.Normalization(),
         "city": layers.StringLookup(output_mode="one_hot"), "plan": layers.IntegerLookup(output_mode="multi_hot")}
kinds = {"city": "string", "plan": "int64"}
inputs = {name: Input((1,), name=name, dtype=kinds.get(name, "float32")) for name in table}
for name, layer in steps.items():
    layer.adapt(table[name])
hidden = layers.Dense(8, activation="gelu")(layers.concatenate([steps[name](inputs[name]) for name in table]))
outputs = {"spend": layers.Dense(1, name="spend")(hidden), "leaves": layers.Dense(1, "sigmoid", name="leaves")(hidden)}
model = Model(inputs, outputs)
model.compile("adam", loss={"spend": "mse", "leaves": "binary_crossentropy"}, loss_weights={"spend": 1.0, "leaves": 0.3},
              metrics={"spend": ["mae"], "leaves": ["accuracy"]}, steps_per_execution=2)
model.fit(tf.data.Dataset.from_tensor_slices((table, labels)).shuffle(rows).batch(12), epochs=3)
