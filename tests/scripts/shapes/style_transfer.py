"""It is the image that is trained. The targets are globals, which each version computes from its own weights."""
import numpy as np
import tensorflow as tf


def gram_matrix(t):
    return tf.linalg.einsum("bijc,bijd->bcd", t, t) / tf.cast(tf.shape(t)[1] * tf.shape(t)[2], tf.float32)


class Extractor(tf.keras.models.Model):
    def __init__(self):
        super().__init__()
        pixels = tf.keras.Input((None, None, 3))
        first = tf.keras.layers.Conv2D(4, 3, activation="relu", name="block1")(pixels)
        self.net = tf.keras.Model([pixels], [first, tf.keras.layers.Conv2D(5, 3, name="block2")(first)])
        self.net.trainable = False

    def call(self, inputs):
        style, content = self.net(inputs)
        return {"style": {"block1": gram_matrix(style)}, "content": {"block2": content}}


content_image, style_image = (tf.constant(np.random.rand(1, 10, 10, 3), tf.float32) for _ in range(2))
extractor = Extractor()
style_targets = extractor(style_image)["style"]
content_targets = extractor(content_image)["content"]
image = tf.Variable(content_image)
opt = tf.keras.optimizers.Adam(learning_rate=0.02, beta_1=0.99, epsilon=1e-1)


def style_content_loss(outputs):
    style = tf.add_n([tf.reduce_mean((v - style_targets[k]) ** 2) for k, v in outputs["style"].items()])
    content = tf.add_n([tf.reduce_mean((v - content_targets[k]) ** 2) for k, v in outputs["content"].items()])
    return 1e2 * style + 1e1 * content


@tf.function()
def train_step(image):
    with tf.GradientTape() as tape:
        loss = style_content_loss(extractor(image)) + 0.01 * tf.image.total_variation(image)
    opt.apply_gradients([(tape.gradient(loss, image), image)])
    image.assign(tf.clip_by_value(image, 0.0, 1.0))


for n in range(5):
    train_step(image)
