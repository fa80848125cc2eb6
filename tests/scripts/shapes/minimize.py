"""optimizer.minimize on a loss that reads globals. Keras 3 has no such method."""
import numpy as np
import tensorflow as tf

points = np.random.randn(30, 3).astype(np.float32)
centre = tf.Variable([1.5, -0.3, 0.7])
opt = tf.keras.optimizers.Adagrad(0.5)
for i in range(5):
    opt.minimize(lambda: tf.reduce_mean(tf.norm(points - centre, axis=1)), var_list=[centre])
print(centre.numpy())
