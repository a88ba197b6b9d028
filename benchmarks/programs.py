"""Whole programs from different fields, as their users write them.

Each maker takes NumPy or its like and a random generator. It gives a function and its arguments, of which
the first is the one that varies.
"""

import numpy

PROGRAMS = {}


def program(make):
    PROGRAMS[make.__name__] = make


def logsumexp(np, x, axis):
    top = np.max(x, axis=axis, keepdims=True)
    return np.log(np.sum(np.exp(x - top), axis=axis)) + np.squeeze(top, axis)


@program
def gradbench_lse(np, random):
    return lambda x: logsumexp(np, x, 0), random.uniform(size=320_000)


@program
def gradbench_llsq(np, random):
    """Least squares of a polynomial against the sign function."""

    def cost(coefficients, t):
        steps = np.concatenate([np.ones((len(t), 1)), np.tile(t[:, None], (1, len(coefficients) - 1))], 1)
        return 0.5 * np.sum((np.sign(t) - np.cumprod(steps, axis=1) @ coefficients) ** 2)

    return cost, random.uniform(size=128), numpy.linspace(-1, 1, 16_392)


@program
def gradbench_gmm(np, random):
    """A Gaussian mixture with a Wishart prior. Each inverse covariance is a triangular factor's square."""
    dimensions, components = 20, 25
    places = numpy.zeros((dimensions, dimensions), int)
    below = numpy.tril_indices(dimensions, -1)
    places[below] = numpy.arange(len(below[0]))

    def log_posterior(p, x):
        factors = np.tril(p["lower"][:, places], -1) + np.exp(p["log_scale"])[:, :, None] * np.eye(dimensions)
        whitened = np.einsum("kij,nkj->nki", factors, x[:, None, :] - p["mean"])
        log_det = np.sum(p["log_scale"], axis=1)
        terms = p["weight"] + log_det - 0.5 * np.sum(whitened**2, axis=2)
        likelihood = np.sum(logsumexp(np, terms, 1)) - len(x) * logsumexp(np, p["weight"], 0)
        return likelihood - 0.5 * np.sum(factors**2) + np.sum(log_det)

    shapes = {"weight": (), "mean": (dimensions,), "log_scale": (dimensions,), "lower": (len(below[0]),)}
    p = {name: 0.3 * random.normal(size=(components, *shape)) for name, shape in shapes.items()}
    return log_posterior, p, random.normal(size=(1000, dimensions))


@program
def gradbench_kmeans(np, random):
    def cost(centres, x):
        distances = np.sum(x**2, axis=1)[:, None] + np.sum(centres**2, axis=1) - 2 * x @ centres.T
        return np.sum(np.min(distances, axis=1))

    return cost, random.normal(size=(100, 16)), random.normal(size=(10_000, 16))


@program
def gradbench_ba(np, random):
    """Bundle adjustment. A camera has a rotation vector, a centre, a focal length, an offset and a lens."""

    def cost(p, camera_of, point_of, seen):
        camera = p["cameras"][camera_of]
        x, angle = (
            p["points"][point_of] - camera[:, 3:6],
            np.sqrt(np.sum(camera[:, :3] ** 2, axis=1))[:, None],
        )
        axis = camera[:, :3] / angle
        along = np.sum(axis * x, axis=1, keepdims=True) * (1 - np.cos(angle))
        turned = x * np.cos(angle) + np.cross(axis, x) * np.sin(angle) + axis * along
        flat = turned[:, :2] / turned[:, 2:]
        r2 = np.sum(flat**2, axis=1, keepdims=True)
        image = flat * (1 + camera[:, 9:10] * r2 + camera[:, 10:] * r2**2) * camera[:, 6:7] + camera[:, 7:9]
        weights = p["weights"]
        return np.sum((weights[:, None] * (image - seen)) ** 2) + np.sum((1 - weights**2) ** 2)

    count = 31_843
    p = {
        "cameras": random.uniform(0.05, 0.2, (49, 11)),
        "points": random.uniform(2, 3, (7776, 3)),
        "weights": random.uniform(size=count),
    }
    return (
        cost,
        p,
        random.integers(49, size=count),
        random.integers(7776, size=count),
        random.normal(size=(count, 2)),
    )


@program
def springs(np, random):
    def energy(x, i, j, rest):
        return np.sum((np.sqrt(np.sum((x[i] - x[j]) ** 2, axis=1)) - rest) ** 2)

    i = random.integers(50_000, size=200_000)
    j = (i + random.integers(1, 500, len(i))) % 50_000
    return energy, random.normal(size=(50_000, 3)), i, j, random.uniform(size=len(i))


@program
def group_effects(np, random):
    def log_posterior(p, x, group, y):
        logits = p["effect"][group] + x @ p["slope"]
        return np.sum(y * logits - np.logaddexp(0, logits)) - 0.5 * np.sum(p["effect"] ** 2)

    rows, p = 200_000, {"effect": random.normal(size=1000), "slope": random.normal(size=5)}
    y = random.integers(2, size=rows).astype(float)
    return log_posterior, p, random.normal(size=(rows, 5)), random.integers(1000, size=rows), y


@program
def gaussian_process(np, random):
    def likelihood(p, x, y):
        squares = np.sum(((x[:, None, :] - x[None, :, :]) / np.exp(p[2:])) ** 2, axis=-1)
        covariance = np.exp(p[0]) * np.exp(-0.5 * squares) + np.exp(p[1]) * np.eye(len(x))
        log_det = 2 * np.sum(np.log(np.diag(np.linalg.cholesky(covariance))))
        return -0.5 * (y @ np.linalg.solve(covariance, y) + log_det)

    return likelihood, numpy.array([0.1, -2, 0.2, 0.3]), random.normal(size=(300, 2)), random.normal(size=300)


@program
def graphical_lasso(np, random):
    def cost(precision, sample):
        return np.sum(sample * precision) - np.linalg.slogdet(precision)[1] + 0.1 * np.sum(np.abs(precision))

    sample = numpy.cov(random.normal(size=(300, 1000)))
    return cost, numpy.linalg.inv(sample), sample


@program
def recommender(np, random):
    def loss(p, user, item, rating):
        predicted = np.sum(p["users"][user] * p["items"][item], axis=1) + p["bias"][item]
        return np.mean((predicted - rating) ** 2) + 1e-3 * np.sum(p["users"] ** 2)

    p = {
        "users": random.normal(size=(6000, 32)),
        "items": random.normal(size=(4000, 32)),
        "bias": numpy.zeros(4000),
    }
    count = 100_000
    return (
        loss,
        p,
        random.integers(6000, size=count),
        random.integers(4000, size=count),
        random.normal(size=count),
    )


@program
def lennard_jones(np, random):
    def energy(x):
        offsets = x[:, None, :] - x[None, :, :]
        offsets = offsets - 10 * np.round(offsets / 10)
        inverse = (np.sum(offsets**2, axis=-1) + 1e6 * np.eye(len(x))) ** -3
        return 2 * np.sum(inverse**2 - inverse)

    return energy, 1.25 * numpy.indices((8, 8, 8)).reshape(3, -1).T + 0.05 * random.normal(size=(512, 3))


@program
def soap_film(np, random):
    def area(vertices, faces):
        corners = vertices[faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        return 0.5 * np.sum(np.linalg.norm(normals, axis=1))

    side = 200
    first = (side * numpy.arange(side - 1)[:, None] + numpy.arange(side - 1)).reshape(-1, 1)
    faces = numpy.concatenate([first + numpy.array([0, 1, side]), first + numpy.array([1, side + 1, side])])
    return area, random.normal(size=(side * side, 3)), faces


@program
def attention(np, random):
    def loss(p, x):
        q, k, v = (np.einsum("btd,hde->bhte", x, p[name]) for name in "qkv")
        scores = q @ np.swapaxes(k, 2, 3) / 4
        weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
        mixed = (weights / np.sum(weights, axis=-1, keepdims=True)) @ v
        return np.mean((np.einsum("bhte,hed->btd", mixed, p["out"]) - x) ** 2)

    p = {name: 0.1 * random.normal(size=(4, 64, 16)) for name in "qkv"}
    return loss, p | {"out": 0.1 * random.normal(size=(4, 16, 64))}, random.normal(size=(16, 64, 64))


@program
def classifier(np, random):
    def loss(layers, x, labels):
        for weights, bias in layers[:-1]:
            x = np.maximum(x @ weights + bias, 0)
        logits = x @ layers[-1][0] + layers[-1][1]
        return np.mean(logsumexp(np, logits, 1) - logits[np.arange(len(x)), labels])

    layers = [
        (0.1 * random.normal(size=s), random.normal(size=s[1])) for s in ((196, 64), (64, 64), (64, 10))
    ]
    return loss, layers, random.normal(size=(128, 196)), random.integers(10, size=128)


@program
def denoising(np, random):
    def cost(image, noisy):
        across, down = np.diff(image, axis=1)[:-1], np.diff(image, axis=0)[:, :-1]
        return np.sum((image - noisy) ** 2) + 0.1 * np.sum(np.sqrt(across**2 + down**2 + 1e-6))

    return cost, *random.normal(size=(2, 512, 512))


@program
def cox_regression(np, random):
    """The rows are in falling order of time, so those at risk come first."""

    def likelihood(beta, x, died):
        risk = x @ beta
        return np.sum(died * (risk - np.log(np.cumsum(np.exp(risk)))))

    x, died = random.normal(size=(100_000, 12)), random.integers(2, size=100_000).astype(float)
    return likelihood, 0.1 * random.normal(size=12), x, died


@program
def robot_arm(np, random):
    def cost(angles, links, goals):
        pose = np.eye(3)
        for joint in range(len(links)):
            c, s = np.cos(angles[:, joint]), np.sin(angles[:, joint])
            zero, one = np.zeros_like(c), np.ones_like(c)
            rows = [c, -s, links[joint] * c], [s, c, links[joint] * s], [zero, zero, one]
            pose = pose @ np.stack([np.stack(row, axis=-1) for row in rows], axis=-2)
        return np.sum((pose[:, :2, 2] - goals) ** 2)

    return cost, random.normal(size=(20_000, 5)), random.uniform(size=5), random.normal(size=(20_000, 2))


@program
def asian_option(np, random):
    def price(p, shocks):
        step = 1 / shocks.shape[1]
        returns = (p["rate"] - 0.5 * p["volatility"] ** 2) * step + p["volatility"] * step**0.5 * shocks
        paths = p["spot"] * np.exp(np.cumsum(returns, axis=1))
        return np.exp(-p["rate"]) * np.mean(np.maximum(np.mean(paths, axis=1) - 100, 0))

    p = {"spot": 100.0, "rate": 0.03, "volatility": numpy.linspace(0.2, 0.3, 64)}
    return price, p, random.normal(size=(10_000, 64))
