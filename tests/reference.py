"""Training written a second time, in NumPy and double precision, from the definitions in the manual."""

import math

import numpy as np

from tests.support import TRAIN_IMAGES, TRAIN_LABELS, read_images


def splitmix64(key, position):
    z = (key + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def order(seed, epoch, count):
    """An epoch's shuffle. Checkpoints depend on it, so it is held here."""
    key, half = splitmix64(splitmix64(seed, 1), epoch), max(1, ((count - 1).bit_length() + 1) // 2)

    def permute(value):
        left, right = divmod(value, 1 << half)
        for turn in range(6):
            left, right = right, left ^ splitmix64(key, turn << 16 | right) % (1 << half)
        value = left << half | right
        return value if value < count else permute(value)

    return [permute(position) for position in range(count)]


class Problem:
    """A data folder and a run's settings, as --json gives them. Training sees centred pixels, and files do not."""

    def __init__(self, folder, settings):
        self.settings = settings
        pixels = np.array(read_images(folder / TRAIN_IMAGES))
        self.mean, self.x = pixels.mean(), pixels - pixels.mean()
        self.labels = np.array(list((folder / TRAIN_LABELS).read_bytes()[8:]))

    def centred(self, model):
        params = [np.array(values, float).reshape(shape) for shape, values in model.values()]
        params[1] += self.mean * params[0].sum(axis=1)
        return params

    def folded(self, params, names):
        params = [params[0], params[1] - self.mean * params[0].sum(axis=1), *params[2:]]
        return {name: (list(p.shape), p.ravel().tolist()) for name, p in zip(names, params)}

    def steps(self):
        """Yields each step's epoch, learning rate, inputs and labels."""
        s, count = self.settings, len(self.x)
        per_epoch = math.ceil(count / s["batch"])
        for step in range(s["steps"]):
            epoch, place = divmod(step, per_epoch)
            chosen = order(s["seed"], epoch, count)[place * s["batch"] : (place + 1) * s["batch"]]
            done = (step - s["warmup"]) / (per_epoch * s["epochs"] - s["warmup"])
            scale = {"constant": 1, "linear": 1 - done, "cosine": math.cos(math.pi * done / 2) ** 2}[s["schedule"]]
            rate = s["lr"] * ((step + 1) / s["warmup"] if step < s["warmup"] else scale)
            yield epoch, rate, self.x[chosen], self.labels[chosen]


def loss_and_gradients(params, x, labels, smoothing):
    """Both are summed over the batch."""
    layers, inputs = list(zip(params[::2], params[1::2])), []
    for weight, bias in layers:
        inputs.append(np.maximum(x, 0) if inputs else x)
        x = inputs[-1] @ weight.T + bias
    log_probs = x - np.logaddexp.reduce(x, axis=1, keepdims=True)
    targets = np.eye(x.shape[1])[labels] * (1 - smoothing) + smoothing / x.shape[1]
    dy, gradients = np.exp(log_probs) - targets, []
    for (weight, _), layer_input in zip(layers[::-1], inputs[::-1]):
        gradients = [dy.T @ layer_input, dy.sum(axis=0), *gradients]
        dy = dy @ weight * (layer_input > 0)
    return -(targets * log_probs).sum(), gradients


def train(folder, model, settings):
    """Returns the trained model, and the mean loss in its last epoch."""
    problem = Problem(folder, settings)
    params, decay, epochs = problem.centred(model), settings["weight_decay"], {}
    first, second = [0 * p for p in params], [0 * p for p in params]
    for t, (epoch, rate, x, labels) in enumerate(problem.steps(), 1):
        loss, gradients = loss_and_gradients(params, x, labels, settings["label_smoothing"])
        epochs[epoch] = epochs.get(epoch, 0) + np.array([loss, len(x)])
        for p, total, m, v in zip(params, gradients, first, second):
            g = total / settings["batch"]  # also in a short batch
            if settings["optimizer"] == "adamw":
                m += 0.1 * (g - m)
                v += 0.001 * (g * g - v)
                p *= 1 - rate * decay
                p -= rate * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
            else:
                m[:] = (0.9 * m if settings["optimizer"] == "momentum" else 0) + g + decay * p
                p -= rate * m
    loss, count = epochs[max(epochs)]
    return problem.folded(params, model), loss / count
