"""The proven changes from Keras 2 to Keras 3. Evidence stores the values, and [[accept]] may name them."""

import enum


class KerasChange(enum.Enum):
    MOVING_VARIANCE = "moving-variance"
    REPEATED_ROWS = "repeated-rows"
    HARD_SIGMOID = "hard-sigmoid"
    LSTM_DROPOUT = "lstm-dropout"
    REPORTED_LOSS = "reported-loss"
