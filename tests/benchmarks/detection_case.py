"""One seeded training step of the detection benchmark, which fills in the three lines below.

The step is healthy. It also returns a copy of one tensor for each size of fault, under `faults/`, and outside eager
mode that copy is wrong. Tensors are judged one by one, so one run gives both a clean pair and the faulty ones.
"""

import numpy as np
import tensorflow as tf

KIND = "gradients"
SEED = 0
ERRORS = ()

rng = np.random.RandomState(SEED)


def one_of(*choices):
    return choices[rng.randint(len(choices))]


BATCH, LENGTH, WIDTH, HIDDEN = rng.randint(2, 33), rng.randint(3, 7), rng.randint(3, 13), rng.randint(4, 33)
BODY = one_of("dense", "convolutional", "recurrent", "attention", "normalised")
ACTIVATION = one_of(tf.nn.relu, tf.nn.relu, tf.tanh, tf.nn.gelu, tf.nn.swish, tf.sigmoid)
USES_ENTROPY = one_of(False, True)
FAULT_SCALES = one_of(False, True)  # or else it adds a fixed pattern of that relative size
TARGET = one_of("a", "b", "c", "d")

OPTIMIZER, OPTIONS = one_of(
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "nesterov": True}),
    ("Adam", {}),
    ("Adam", {"amsgrad": True, "clipnorm": 0.1}),
    ("AdamW", {"weight_decay": 0.1}),
    ("RMSprop", {"momentum": 0.5}),
    ("Adagrad", {}),
    ("Adamax", {}),
    ("Lion", {"weight_decay": 0.01}),
)
RATE = 10 ** rng.uniform(-6, -2)
STEPS = one_of(1, 1, 2) if KIND == "updates" else 1

MASK = one_of(-100, -1e4, -1e9, -1e30, -np.inf, np.finfo(np.float32).min)
MASK_IS_ADDED = one_of(False, True)
NARROW = one_of("bfloat16", "bfloat16", "float16")
DEPTH = rng.randint(8, 17)
START = one_of(0.0, 0.0, 1.0, 0.5, -2.0)
ROUND_MODEL = one_of("regression", "mixture", "process")
MORE_LAYERS = one_of(0, 0, 2, 6) if KIND == "16-bit" else 0

if KIND == "masks":
    LENGTH = one_of(4, 16, 48)
if KIND in ("16-bit", "deep"):
    BATCH += 16
    HIDDEN += 12

SHAPES = {
    "a": (3, WIDTH, HIDDEN) if BODY == "convolutional" else (WIDTH, HIDDEN),
    "b": (HIDDEN,),
    "c": (HIDDEN, HIDDEN),
    "d": (HIDDEN, 5),
}
SHAPES.update({f"layer_{number}": (HIDDEN, HIDDEN) for number in range(MORE_LAYERS)})
if KIND == "deep":
    SHAPES.update({f"block_{number}": (3, HIDDEN, HIDDEN) for number in range(DEPTH)})
if KIND == "round starts":
    SHAPES = dict.fromkeys("abcd", (5,) if ROUND_MODEL == "mixture" else ())
    if ROUND_MODEL == "regression":
        SHAPES.update(a=(WIDTH, 5), b=(5,))


def inputs():
    x = rng.standard_normal((BATCH, LENGTH, WIDTH))
    if KIND == "round starts":
        x = np.round(8 * x) / 8
    return {"x": x.astype(np.float32), "y": rng.dirichlet(np.ones(5), BATCH).astype(np.float32)}


def build():
    weights = {}
    for name, shape in SHAPES.items():
        start = rng.standard_normal(shape) / np.prod(shape[:-1]) ** 0.5
        if KIND == "round starts":
            start = np.full(shape, START)
        weights[name] = tf.Variable(start.astype(np.float32))
    if KIND != "updates":
        return {"weights": weights}

    copies = [tf.Variable(weights[TARGET]) for _ in ERRORS]
    kind = getattr(tf.keras.optimizers, OPTIMIZER)
    optimizer = kind(RATE, **OPTIONS)
    optimizer.build(list(weights.values()))
    return {"weights": weights, "optimizer": optimizer, "faults": copies}


def size_here(error):
    return 0.0 if tf.executing_eagerly() else error


def spoiled(tensor, error):
    if FAULT_SCALES:
        return tensor * (1 + size_here(error))
    pattern = np.random.RandomState(SEED).standard_normal(tensor.shape)
    return tensor + size_here(error) * tf.norm(tensor) * np.float32(pattern / np.linalg.norm(pattern))


def normalised(h):
    wide = tf.cast(h, tf.float32) if h.dtype.size == 2 else h  # as Keras does under mixed precision
    return tf.cast(tf.nn.batch_normalization(wide, *tf.nn.moments(wide, [0, 1]), None, None, 1e-3), h.dtype)


def first_layer(x, weights):
    if BODY == "convolutional":
        return ACTIVATION(tf.nn.conv1d(x, weights["a"], 1, "SAME") + weights["b"])
    return ACTIVATION(x @ weights["a"] + weights["b"])


def scores_of(h, weights):
    return tf.matmul(h @ weights["c"], h, transpose_b=True) / HIDDEN**0.5


def body(h, weights):
    for number in range(MORE_LAYERS):
        h = ACTIVATION(h @ weights[f"layer_{number}"])

    if BODY == "recurrent":
        state = h[:, 0]
        for time in range(1, LENGTH):
            state = tf.tanh(h[:, time] + state @ weights["c"])
        return state[:, None]
    if BODY == "attention":
        return h + tf.nn.softmax(scores_of(h, weights)) @ h
    if BODY == "normalised":
        return ACTIVATION(normalised(h @ weights["c"]))
    return ACTIVATION(h @ weights["c"])


def loss_of(h, weights, y):
    return distance(tf.cast(tf.reduce_mean(h, 1) @ weights["d"], y.dtype), y)


def distance(logits, y):
    if USES_ENTROPY:
        return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(y, logits))
    return tf.reduce_mean(tf.square(logits - y))


def plain_loss(weights, x, y):
    return loss_of(body(first_layer(x, weights), weights), weights, y)


def deep_loss(weights, x, y):
    h = first_layer(x, weights)
    for number in range(DEPTH):
        change = tf.nn.relu(normalised(tf.nn.conv1d(h, weights[f"block_{number}"], 1, "SAME")))
        h = change + h if number % 4 == 3 else change
    return loss_of(h @ weights["c"], weights, y)


def round_loss(weights, x, y):
    a, b, c, d = weights.values()
    if ROUND_MODEL == "regression":
        return distance(tf.exp(c) * tf.reduce_mean(x, 1) @ a + b + d * y, y)
    if ROUND_MODEL == "mixture":
        spread = tf.square((x[..., None] - a - tf.range(5.0) * d) / tf.exp(b))
        return -tf.reduce_mean(tf.reduce_logsumexp(c * tf.range(5.0) - 0.5 * spread - b, -1))

    times = tf.range(float(BATCH)) / 8
    kernel = tf.exp(a - tf.square((times[:, None] - times) / tf.exp(b))) + 0.003 * tf.exp(c) * tf.eye(BATCH)
    factor = tf.linalg.cholesky(kernel)
    fit = tf.reduce_sum((y - d) * tf.linalg.cholesky_solve(factor, y - d))
    return fit + tf.reduce_sum(tf.math.log(tf.linalg.diag_part(factor)))


def differentiate(loss_function, weights, x, y):
    with tf.GradientTape() as tape:
        tape.watch(weights)
        loss = loss_function(weights, x, y)
    return {"loss": loss, "grads": tape.gradient(loss, weights)}


def gradient_step(weights, x, y):
    loss_function = {"deep": deep_loss, "round starts": round_loss}.get(KIND, plain_loss)
    outputs = differentiate(loss_function, weights, x, y)
    faults = [spoiled(outputs["grads"][TARGET], error) for error in ERRORS]
    outputs["faults"] = {str(number): fault for number, fault in enumerate(faults)}

    if KIND == "gradients" and tf.executing_eagerly():
        wide = tf.nest.map_structure(lambda value: tf.cast(value, tf.float64), [weights, x, y])
        outputs["float64"] = differentiate(plain_loss, *wide)
    return outputs


def update_step(model, x, y):
    """Return the loss alone, so that only the variables can show a fault."""
    weights = model["weights"]
    outputs = differentiate(plain_loss, weights, x, y)
    before = tf.identity(weights[TARGET])
    model["optimizer"].apply_gradients([(outputs["grads"][name], weights[name]) for name in weights])

    for copy, error in zip(model["faults"], ERRORS):  # noqa: B905 - it runs in a cell
        copy.assign_add(spoiled(weights[TARGET] - before, error))
    return {"loss": outputs["loss"]}


def masked(scores):
    is_open = np.tri(LENGTH, dtype=bool)
    if MASK_IS_ADDED:
        return scores + np.where(is_open, 0, MASK).astype(np.float32)
    return tf.where(is_open, scores, np.float32(MASK))


def mask_step(weights, x, y):
    with tf.GradientTape() as tape:
        h = first_layer(x, weights)
        scores = scores_of(h, weights)
        loss = loss_of(tf.nn.softmax(masked(scores)) @ h, weights, y)

    faults = {}
    for number, error in enumerate(ERRORS):
        if FAULT_SCALES:
            faults[str(number)] = masked(spoiled(scores, error))
        else:  # the whole fault is in one score
            amount = size_here(error) * tf.norm(scores * np.tri(LENGTH, dtype=np.float32))
            faults[str(number)] = masked(tf.tensor_scatter_nd_add(scores, [[1, LENGTH - 1, 2]], [amount]))
    return {"loss": loss, "scores": masked(scores), "grads": tape.gradient(loss, weights), "faults": faults}


def sixteen_bit_step(weights, x, y):
    """Put the fault into the gradient that reaches the first layer, so that what follows it rounds in another way."""
    with tf.GradientTape(persistent=True) as tape:
        narrow = {name: tf.cast(weight, NARROW) for name, weight in weights.items()}
        h = first_layer(tf.cast(x, NARROW), narrow)
        loss = loss_of(body(h, narrow), narrow, y)
    grads, at_first_layer = tape.gradient(loss, [weights, h])

    faults = {}
    for number, error in enumerate(ERRORS):
        wrong = tf.cast(spoiled(tf.cast(at_first_layer, tf.float32), error), NARROW)
        faults[str(number)] = tape.gradient(h, weights["a"], output_gradients=wrong)
    return {"loss": loss, "grads": grads, "faults": faults}


def step(model, x, y):
    if KIND == "updates":
        return update_step(model, x, y)
    own_step = {"masks": mask_step, "16-bit": sixteen_bit_step}.get(KIND, gradient_step)
    return own_step(model["weights"], x, y)


# Converting this file's plain Python would take longer than all of its runs.
step = tf.autograph.experimental.do_not_convert(step)
