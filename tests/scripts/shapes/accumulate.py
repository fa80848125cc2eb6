"""Gradients of four batches are added up in variables, and applied by a branch of one tf.function."""
import tensorflow as tf

EVERY = 4


class Trainer:
    def __init__(self, model):
        self.model = model
        self.optimizer = tf.keras.optimizers.Adam(1e-2)
        self.optimizer.build(model.trainable_variables)
        self.sums = [tf.Variable(tf.zeros_like(v), trainable=False) for v in model.trainable_variables]
        self.seen = tf.Variable(0, trainable=False)
        self.mean_loss = tf.keras.metrics.Mean()

    @tf.function(input_signature=[tf.TensorSpec([None, 5]), tf.TensorSpec([None, 1])])
    def step(self, x, y):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.abs(self.model(x, training=True) - y)) / EVERY
        for total, gradient in zip(self.sums, tape.gradient(loss, self.model.trainable_variables)):
            total.assign_add(gradient)
        self.mean_loss(loss)
        if self.seen.assign_add(1) % EVERY == 0:
            self.optimizer.apply_gradients(zip([tf.identity(s) for s in self.sums], self.model.trainable_variables))
            for total in self.sums:
                total.assign(tf.zeros_like(total))


trainer = Trainer(tf.keras.Sequential([tf.keras.Input((5,)), tf.keras.layers.Dense(7, "swish"), tf.keras.layers.Dense(1)]))
for _ in range(8):
    x = tf.random.normal((6, 5))
    trainer.step(x, tf.reduce_sum(x, 1, keepdims=True))
print(trainer.mean_loss.result())
