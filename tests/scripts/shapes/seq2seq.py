"""Translation with teacher forcing. The layers get their weights only inside the first step."""
import os
import time

import numpy as np
import tensorflow as tf

VOCAB, UNITS, BATCH = 12, 6, 4


class Encoder(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = tf.keras.layers.Embedding(VOCAB, 5)
        self.lstm = tf.keras.layers.LSTM(UNITS, return_sequences=True, return_state=True)

    def call(self, x):
        output, h, c = self.lstm(self.embedding(x))
        return output, [h, c]


class Decoder(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.embedding = tf.keras.layers.Embedding(VOCAB, 5)
        self.attention = tf.keras.layers.AdditiveAttention()
        self.cell = tf.keras.layers.LSTMCell(UNITS)
        self.fc = tf.keras.layers.Dense(VOCAB)

    def call(self, token, state, encoded):
        context = self.attention([state[0][:, None], encoded])[:, 0]
        output, state = self.cell(tf.concat([context, self.embedding(token)], -1), state)
        return self.fc(output), state


encoder, decoder = Encoder(), Decoder()
optimizer = tf.keras.optimizers.SGD(0.1, momentum=0.9)
loss_object = tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="none")
checkpoint = tf.train.Checkpoint(optimizer=optimizer, encoder=encoder, decoder=decoder)


def loss_function(real, pred):
    return tf.reduce_mean(loss_object(real, pred) * tf.cast(real != 0, tf.float32))


@tf.function
def train_step(inp, targ):
    loss = 0
    with tf.GradientTape() as tape:
        encoded, state = encoder(inp)
        token = tf.constant([1] * BATCH, tf.int64)
        for t in range(targ.shape[1]):
            predictions, state = decoder(token, state, encoded)
            loss += loss_function(targ[:, t], predictions)
            token = targ[:, t]
    variables = encoder.trainable_variables + decoder.trainable_variables
    gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, variables), 5.0)
    optimizer.apply_gradients(zip([tf.convert_to_tensor(g) for g in gradients], variables))
    return loss / int(targ.shape[1])


source = np.random.randint(0, VOCAB, (16, 3))
dataset = tf.data.Dataset.from_tensor_slices((source, source[:, ::-1])).shuffle(16).batch(BATCH, drop_remainder=True)
for epoch in range(2):
    start = time.time()
    for batch, (inp, targ) in enumerate(dataset.take(3)):
        print(f"Epoch {epoch} Batch {batch} Loss {train_step(inp, targ).numpy():.4f}")
    checkpoint.save(file_prefix=os.path.join("training_checkpoints", "ckpt"))
    print(f"{time.time() - start:.2f} sec")
