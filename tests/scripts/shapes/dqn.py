"""Deep Q-learning: an agent class, a replay buffer, a target network, and no training until the buffer has filled."""
import random
from collections import deque

import numpy as np
import tensorflow as tf


class Agent:
    def __init__(self, gamma=0.9):
        self.gamma, self.epsilon = gamma, 0.5
        self.memory = deque(maxlen=500)
        self.online, self.target = self.network(), self.network()
        self.target.set_weights(self.online.get_weights())
        self.optimizer = tf.keras.optimizers.RMSprop(1e-3, clipnorm=1.0)

    def network(self):
        dense = tf.keras.layers.Dense
        return tf.keras.Sequential([dense(12, activation="relu", input_shape=(4,)), dense(3)])

    def act(self, state):
        if random.random() < self.epsilon:
            return random.randrange(3)
        return int(np.argmax(self.online(state[None])[0]))

    def learn(self):
        states, actions, rewards, following = map(np.array, zip(*random.sample(self.memory, 8)))
        wanted = rewards + self.gamma * tf.reduce_max(self.target.predict(following, verbose=0), axis=1)
        masks = tf.one_hot(actions, 3)
        with tf.GradientTape() as tape:
            q = tf.reduce_sum(self.online(states) * masks, axis=1)
            loss = tf.keras.losses.Huber()(wanted, q)
        grads = tape.gradient(loss, self.online.trainable_variables)
        self.optimizer.apply_gradients(zip(grads, self.online.trainable_variables))
        self.epsilon *= 0.99
        return float(loss)


agent = Agent()
state = np.random.randn(4)
for frame in range(1, 25):
    action = agent.act(state)
    following = 0.9 * state + np.random.randn(4) * 0.1 * (action + 1)
    agent.memory.append((state, action, -abs(following[0]), following))
    state = following
    if frame % 4 == 0 and len(agent.memory) > 12:
        print(frame, agent.learn())
