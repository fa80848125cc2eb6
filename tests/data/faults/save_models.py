import numpy as np
import tensorflow as tf

layers = tf.keras.layers
tf.keras.Sequential([tf.keras.Input((5,)), layers.Dense(4, "hard_sigmoid"), layers.Dense(2)]).save("hard_sigmoid.h5")

module = tf.Module()
module.scale, module.offset = tf.Variable(np.float32([0.7, 1.3, 0.9, 1.1])), tf.Variable(np.float32(0.01))


@tf.function(input_signature=[tf.TensorSpec([None, 4])])
def serve(x):
    x = x * module.scale + module.offset
    return {"y": tf.maximum(x, 3.0 * x)}


tf.saved_model.save(module, "leaky_saved", signatures=serve)
