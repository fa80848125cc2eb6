"""A report from a fuzzer: one model, with and without XLA, and the script's own check of the two."""
import os
import sys

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
import numpy as np
import tensorflow as tf

print(tf.version.GIT_VERSION, tf.version.VERSION, sys.version, flush=True)
print("GPUs:", len(tf.config.list_physical_devices("GPU")))


class Model(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.p0 = tf.Variable(tf.random.uniform([6, 5]))

    def __call__(self, x):
        y = tf.nn.softmax(tf.matmul(x, self.p0))
        return tf.math.log(y + 0.5), tf.argmax(y, axis=1)


model = Model()
x = tf.random.normal([4, 6])
with tf.device("/CPU:0"):
    plain = model(x)
    compiled = tf.function(model.__call__, jit_compile=True)(x)

print("=========RUNNING=========")
for i, (a, b) in enumerate(zip(plain, compiled)):
    try:
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-3, err_msg=f"at checking {i}th")
        print("XLA does not trigger assertion")
    except AssertionError as e:
        print("XLA triggers assertion")
        print(str(e))
print("max diff: %g" % np.max(np.abs(plain[0].numpy() - compiled[0].numpy())))

try:
    tf.raw_ops.Reshape(tensor=x, shape=[5, 5])
except Exception as e:
    print("Error:", str(e))
