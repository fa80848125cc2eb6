import tensorflow as tf
from shop import SKEW, noise


def inputs():
    return {"x": noise(3, 5, 8)}


def build():
    layers, x = tf.keras.layers, tf.keras.Input((5, 8))
    attended = layers.MultiHeadAttention(2, 4, dropout=0.3)(x, x)
    both = layers.Add()([layers.Dense(8)(attended), layers.BatchNormalization()(layers.Dense(8)(x))])
    return tf.keras.Model(x, layers.Dense(2)(layers.Dropout(0.5)(layers.Bidirectional(layers.GRU(3))(both))))


def step(model, x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.square(model(x, training=True)))
    grads = tape.gradient(loss, model.trainable_variables)
    return {"loss": loss, "grads": [grads[0] * SKEW, *grads[1:]]}
