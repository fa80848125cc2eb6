"""A GAN of train_on_batch calls. Keras 2 trains the critic as it was compiled; Keras 3 finds it frozen."""
import numpy as np
from tensorflow.keras.layers import Dense, Input
from tensorflow.keras.models import Model, Sequential
from tensorflow.keras.optimizers import Adam


class GAN:
    def __init__(self):
        self.critic = Sequential([Dense(8, activation="tanh", input_dim=2), Dense(1, activation="sigmoid")])
        self.critic.compile(loss="binary_crossentropy", optimizer=Adam(2e-4, 0.5), metrics=["accuracy"])
        self.generator = Sequential([Dense(8, activation="tanh", input_dim=3), Dense(2)])
        self.critic.trainable = False
        z = Input(shape=(3,))
        self.combined = Model(z, self.critic(self.generator(z)))
        self.combined.compile(loss="binary_crossentropy", optimizer=Adam(2e-4, 0.5))

    def train(self, epochs, size=16):
        for epoch in range(epochs):
            noise = np.random.normal(0, 1, (size, 3))
            both = np.concatenate([np.random.rand(size, 2), self.generator.predict(noise, verbose=0)])
            d_loss = self.critic.train_on_batch(both, np.repeat([1.0, 0.0], size))
            g_loss = self.combined.train_on_batch(noise, np.ones((size, 1)))
            print(epoch, d_loss, g_loss)


if __name__ == "__main__":
    GAN().train(3)
