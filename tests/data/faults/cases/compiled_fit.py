import tensorflow as tf
from shop import Scale, noise

WRAP = False


def inputs():
    return {"x": noise(8, 3), "y": noise(8, 1)}


def build():
    model = tf.keras.Sequential([tf.keras.layers.Dense(3), Scale(), tf.keras.layers.Dense(1)])
    model.compile(tf.keras.optimizers.Adam(0.01), "mse")
    return model


def step(model, x, y):
    model.fit(x, y, epochs=2, batch_size=4, shuffle=False, verbose=0)
    return model.predict(x, verbose=0)
