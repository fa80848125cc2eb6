"""No Keras: a tf.Module, a function that returns the gradients, and assign_sub."""
import tensorflow as tf


class Line(tf.Module):
    def __init__(self):
        self.w = tf.Variable(5.0)
        self.b = tf.Variable(0.0)

    def __call__(self, x):
        return self.w * x + self.b


def grad(model, x, y):
    with tf.GradientTape() as t:
        loss = tf.reduce_mean(tf.square(y - model(x)))
    return loss, t.gradient(loss, [model.w, model.b])


x = tf.linspace(-2.0, 2.0, 41)
y = 3 * x + 2 + tf.random.normal([41])
model = Line()
for epoch in range(10):
    loss, (dw, db) = grad(model, x, y)
    model.w.assign_sub(0.1 * dw)
    model.b.assign_sub(0.1 * db)
    print("Epoch %2d: W=%1.2f b=%1.2f, loss=%2.5f" % (epoch, model.w.numpy(), model.b.numpy(), loss))
