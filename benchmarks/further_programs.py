"""More whole programs, in the form of `programs.py`. A model that had not read the back end wrote them."""

import numpy

from benchmarks.programs import logsumexp, program


@program
def kalman_filter(np, random):
    """Negative log-likelihood of a linear Gaussian state-space model."""

    def cost(p, observations):
        A, H = p["transition"], p["observation"]
        Q, R = np.diag(np.exp(p["log_q"])), np.diag(np.exp(p["log_r"]))
        mean, P, total = np.zeros(len(A)), np.eye(len(A)), 0.0
        for y in observations:
            mean, P = A @ mean, A @ P @ A.T + Q
            innovation, S = y - H @ mean, H @ P @ H.T + R
            gain = np.linalg.solve(S, H @ P).T
            total = total + np.linalg.slogdet(S)[1] + innovation @ np.linalg.solve(S, innovation)
            mean, P = mean + gain @ innovation, P - gain @ S @ gain.T
        return 0.5 * total

    p = {
        "transition": 0.8 * numpy.eye(10) + 0.05 * random.normal(size=(10, 10)),
        "observation": random.normal(size=(4, 10)),
        "log_q": random.normal(-2, 0.3, 10),
        "log_r": random.normal(-1, 0.3, 4),
    }
    return cost, p, random.normal(size=(24, 4))


@program
def waveform_inversion(np, random):
    """Misfit of seismograms from the 2-D acoustic wave equation, in the wave speed."""

    def misfit(speed, source, wavelet, recorded):
        dt, dx = 1e-3, 10.0
        courant = (speed * dt / dx) ** 2
        before = u = np.zeros(speed.shape)
        traces = []
        for amplitude in wavelet:
            v = np.pad(u, 1)
            laplacian = v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2] - 4 * u
            before, u = u, 2 * u - before + courant * (laplacian + amplitude * source)
            traces.append(u[2, ::4])
        roughness = np.mean(np.diff(speed, axis=0) ** 2) + np.mean(np.diff(speed, axis=1) ** 2)
        return 0.5 * np.sum((np.stack(traces) - recorded) ** 2) + 1e-5 * roughness

    z, x = numpy.mgrid[:96, :160]
    source = numpy.exp(-((z - 5) ** 2 + (x % 40 - 20) ** 2) / 8)
    phase = (numpy.pi * 0.08 * (numpy.arange(28) - 10)) ** 2
    speed = 2500 + 15 * z + 30 * random.normal(size=z.shape)
    return misfit, speed, source, (1 - 2 * phase) * numpy.exp(-phase), 0.1 * random.normal(size=(28, 40))


@program
def hidden_markov(np, random):
    """The forward algorithm over many sequences of symbols."""

    def cost(p, symbols):
        start, transition, emission = [a - logsumexp(np, a, -1)[..., None] for a in p]
        alpha = start + emission[:, symbols[:, 0]].T
        for t in range(1, symbols.shape[1]):
            alpha = logsumexp(np, alpha[:, :, None] + transition, 1) + emission[:, symbols[:, t]].T
        return -np.mean(logsumexp(np, alpha, 1))

    p = [random.normal(size=shape) for shape in [12, (12, 12), (12, 50)]]
    return cost, p, random.integers(50, size=(128, 25))


@program
def yield_curve(np, random):
    """A Svensson curve fitted to the prices of coupon bonds."""

    def cost(p, times, cash_flows, prices, durations):
        level, slope, hump, second_hump, tau1, tau2 = p
        a, b = times / tau1, times / tau2
        short, long = (1 - np.exp(-a)) / a, (1 - np.exp(-b)) / b
        rate = level + slope * short + hump * (short - np.exp(-a)) + second_hump * (long - np.exp(-b))
        fitted = np.sum(cash_flows * np.exp(-rate * times), axis=1)
        return np.sum(((fitted - prices) / durations) ** 2)

    times = random.uniform(0.05, 0.5, (300, 1)) + 0.5 * numpy.arange(60)
    last, k = random.integers(1, 60, (300, 1)), numpy.arange(60)
    cash_flows = random.uniform(0.5, 3, (300, 1)) * (k <= last) + 100 * (k == last)
    present = cash_flows * numpy.exp(-0.035 * times)
    prices = present.sum(1)
    p = [0.04, -0.015, 0.01, 0.02, 1.8, 9.0]
    return cost, p, times, cash_flows, prices, (present * times).sum(1) / prices


@program
def convolutional_network(np, random):
    """Two layers of convolution, batch normalization and pooling, then a linear classifier."""

    def layer(x, kernel, scale, shift):
        n, h, w, _ = x.shape
        x = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        x = sum(x[:, i : i + h, j : j + w] @ kernel[i, j] for i in range(3) for j in range(3))
        x = (x - x.mean(axis=(0, 1, 2))) / np.sqrt(x.var(axis=(0, 1, 2)) + 1e-5)
        x = np.maximum(scale * x + shift, 0)
        return x.reshape(n, h // 2, 2, w // 2, 2, -1).mean(axis=(2, 4))

    def loss(p, images, labels):
        x = layer(images, p["kernel1"], p["scale1"], p["shift1"])
        x = layer(x, p["kernel2"], p["scale2"], p["shift2"])
        logits = x.reshape(len(x), -1) @ p["weights"] + p["bias"]
        return np.mean(logsumexp(np, logits, 1) - logits[np.arange(len(labels)), labels])

    p = {"weights": 0.03 * random.normal(size=(6 * 6 * 16, 10)), "bias": numpy.zeros(10)}
    for i, inputs, outputs in [(1, 3, 8), (2, 8, 16)]:
        p[f"kernel{i}"] = 0.2 * random.normal(size=(3, 3, inputs, outputs))
        p[f"scale{i}"], p[f"shift{i}"] = random.normal(1, 0.1, outputs), random.normal(0, 0.1, outputs)
    return loss, p, random.normal(size=(16, 24, 24, 3)), random.integers(10, size=16)


@program
def power_flow(np, random):
    """Weighted least-squares state estimation of an AC grid, from flows at both ends of each line."""

    def cost(state, start, end, g, b, measured, voltages):
        v, angle = state["magnitude"], state["angle"]
        vi, vj, delta = v[start], v[end], angle[start] - angle[end]
        cos, sin = vi * vj * np.cos(delta), vi * vj * np.sin(delta)
        flows = np.stack(
            [
                g * (vi**2 - cos) - b * sin,
                -b * (vi**2 - cos) - g * sin,
                g * (vj**2 - cos) + b * sin,
                -b * (vj**2 - cos) + g * sin,
            ]
        )
        residual = np.sum(((flows - measured) / 0.02) ** 2) + np.sum(((v - voltages) / 0.005) ** 2)
        return residual + 1e4 * angle[0] ** 2

    buses, lines = 9000, 14_000
    start = numpy.arange(lines) % buses
    end = (start + random.integers(1, 60, lines)) % buses
    state = {"magnitude": random.normal(1, 0.01, buses), "angle": random.normal(0, 0.03, buses)}
    g, b = random.uniform(1, 4, lines), -random.uniform(5, 20, lines)
    return cost, state, start, end, g, b, random.normal(0, 0.4, (4, lines)), random.normal(1, 0.01, buses)


@program
def sinkhorn(np, random):
    """The entropic cost of transport between two clouds of points."""

    def cost(x, y, a, b):
        distance = np.sum(x**2, axis=1)[:, None] + np.sum(y**2, axis=1) - 2 * x @ y.T
        kernel = np.exp(-distance / 0.1)
        v = np.ones(len(y))
        for _ in range(20):
            u = a / (kernel @ v)
            v = b / (kernel.T @ u)
        return np.sum(u[:, None] * kernel * v * distance)

    x, y = random.uniform(size=(300, 3)), random.uniform(size=(420, 3))
    return cost, x, y, numpy.full(300, 1 / 300), random.dirichlet(numpy.full(420, 5.0))


@program
def epidemic(np, random):
    """An SEIR model with age groups, integrated by Runge-Kutta and fitted to Poisson counts."""

    def cost(p, contacts, population, cases):
        beta, sigma, gamma = np.exp(p["log_beta"]), np.exp(p["log_sigma"]), np.exp(p["log_gamma"])

        def rates(y):
            s, e, i, _ = y
            infections = beta * s * (contacts @ (i / population))
            return np.stack([-infections, infections - sigma * e, sigma * e - gamma * i, sigma * e])

        seed = np.exp(p["log_seed"]) * population
        y = np.stack([population - 2 * seed, seed, seed, np.zeros_like(seed)])
        cumulative = [y[3]]
        for _ in range(len(cases)):
            k1 = rates(y)
            k2 = rates(y + k1 / 2)
            k3 = rates(y + k2 / 2)
            k4 = rates(y + k3)
            y = y + (k1 + 2 * k2 + 2 * k3 + k4) / 6
            cumulative.append(y[3])
        expected = np.diff(np.stack(cumulative), axis=0) / (1 + np.exp(-p["reporting"]))
        return np.sum(expected - cases * np.log(expected))

    p = {"log_beta": random.normal(-3.2, 0.2, 16), "log_sigma": -1.2, "log_gamma": -1.6, "log_seed": -8.0}
    p["reporting"] = random.normal(size=16)
    cases = random.poisson(20 * numpy.exp(0.1 * numpy.arange(21))[:, None], (21, 16)).astype(float)
    return cost, p, random.uniform(0.1, 1.5, (16, 16)), random.uniform(2e5, 6e5, 16), cases


@program
def neo_hookean(np, random):
    """Potential energy of a rubber block of linear tetrahedra under load."""

    def energy(x, elements, rest_inverse, volumes, loads):
        mu, lam = 1.0, 4.0
        corners = x[elements]
        F = np.swapaxes(corners[:, 1:] - corners[:, :1], 1, 2) @ rest_inverse
        log_j = np.log(np.linalg.det(F))
        density = mu / 2 * (np.einsum("eij,eij->e", F, F) - 3) - mu * log_j + lam / 2 * log_j**2
        return volumes @ density - np.sum(loads * x)

    n = 13
    nodes = numpy.indices((n, n, n)).reshape(3, -1).T.astype(float)
    origins = numpy.arange(n**3).reshape(n, n, n)[:-1, :-1, :-1].ravel()
    strides = [1, n, n * n]  # Six tetrahedra to a cube, one for each path along its edges.
    paths = numpy.array([[0, a, a + b, sum(strides)] for a in strides for b in strides if a != b])
    elements = (origins[:, None, None] + paths).reshape(-1, 4)
    rest = numpy.swapaxes(nodes[elements[:, 1:]] - nodes[elements[:, :1]], 1, 2)
    x = nodes * [1.1, 0.97, 0.97] + random.uniform(-0.05, 0.05, nodes.shape)
    loads = numpy.tile([0, 0, -0.01], (n**3, 1))
    return energy, x, elements, numpy.linalg.inv(rest), abs(numpy.linalg.det(rest)) / 6, loads


@program
def radial_velocity(np, random):
    """Three planets on Keplerian orbits, fitted to the wobble of their star."""

    def cost(p, t, velocity, error, instrument):
        period, amplitude, e, omega, epoch = p["orbits"].T[:, :, None]
        M = 2 * np.pi * (t - epoch) / period
        E = M + e * np.sin(M)
        for _ in range(5):  # Newton's method on Kepler's equation.
            E = E - (E - e * np.sin(E) - M) / (1 - e * np.cos(E))
        anomaly = 2 * np.arctan2(np.sqrt(1 + e) * np.sin(E / 2), np.sqrt(1 - e) * np.cos(E / 2))
        model = np.sum(amplitude * (np.cos(anomaly + omega) + e * np.cos(omega)), axis=0)
        variance = error**2 + p["jitter"][instrument] ** 2
        residual = velocity - model - p["offset"][instrument]
        return 0.5 * np.sum(residual**2 / variance + np.log(2 * np.pi * variance))

    orbits = numpy.array([[4.6, 12, 0.05, 0.7, 1.0], [61.3, 7, 0.25, 2.1, 20], [840, 20, 0.4, -1.0, 300]])
    p = {"orbits": orbits, "offset": random.normal(size=3), "jitter": random.uniform(1, 3, 3)}
    t, velocity = numpy.sort(random.uniform(0, 3000, 600)), random.normal(0, 15, 600)
    return cost, p, t, velocity, random.uniform(0.8, 2.5, 600), random.integers(3, size=600)


@program
def lstm(np, random):
    """A character-level language model."""

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    def loss(p, tokens):
        batch, length = tokens.shape
        h = c = np.zeros((batch, len(p["output"])))
        states = []
        for t in range(length - 1):
            x = np.concatenate([p["embedding"][tokens[:, t]], h], axis=1)
            i, f, o, g = np.split(x @ p["gates"] + p["bias"], 4, axis=1)
            c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
            h = sigmoid(o) * np.tanh(c)
            states.append(h)
        logits = np.stack(states, axis=1) @ p["output"]
        chosen = np.take_along_axis(logits, tokens[:, 1:, None], axis=2)[..., 0]
        return np.mean(logsumexp(np, logits, 2) - chosen)

    shapes = {"embedding": (65, 32), "gates": (128, 384), "bias": 384, "output": (96, 65)}
    p = {name: 0.1 * random.normal(size=shape) for name, shape in shapes.items()}
    return loss, p, random.integers(65, size=(24, 17))


@program
def mixed_logit(np, random):
    """Simulated likelihood of repeated choices, with correlated random tastes."""

    def cost(p, attributes, chosen, draws):
        tastes = p["mean"] + draws @ np.tril(p["factor"]).T
        utility = np.einsum("ntjk,nrk->nrtj", attributes, tastes) + p["constants"]
        weight = np.exp(utility)
        probability = np.sum(weight * chosen[:, None], axis=3) / np.sum(weight, axis=3)
        return -np.sum(np.log(np.mean(np.prod(probability, axis=2), axis=1)))

    p = {"mean": random.normal(0, 0.5, 5), "constants": random.normal(0, 0.3, 4)}
    p["factor"] = 0.4 * numpy.eye(5) + random.normal(0, 0.1, (5, 5))
    chosen = numpy.eye(4)[random.integers(4, size=(250, 8))]
    return cost, p, random.normal(size=(250, 8, 4, 5)), chosen, random.normal(size=(250, 60, 5))


@program
def image_registration(np, random):
    """Normalized cross-correlation after an affine warp with bilinear interpolation."""

    def cost(affine, moving, fixed):
        h, w = fixed.shape
        rows, columns = np.meshgrid(np.arange(h) - h / 2, np.arange(w) - w / 2, indexing="ij")
        y = np.clip(affine[0, 0] * rows + affine[0, 1] * columns + affine[0, 2] + h / 2, 0, h - 1.001)
        x = np.clip(affine[1, 0] * rows + affine[1, 1] * columns + affine[1, 2] + w / 2, 0, w - 1.001)
        i, j = np.floor(y).astype(int), np.floor(x).astype(int)
        dy, dx = y - i, x - j
        top = (1 - dx) * moving[i, j] + dx * moving[i, j + 1]
        bottom = (1 - dx) * moving[i + 1, j] + dx * moving[i + 1, j + 1]
        warped = (1 - dy) * top + dy * bottom
        return -np.mean((warped - warped.mean()) * (fixed - fixed.mean())) / (warped.std() * fixed.std())

    y, x = numpy.mgrid[:256, :320]
    moving = numpy.sin(y / 17) * numpy.cos(x / 23) + 0.05 * random.normal(size=y.shape)
    fixed = numpy.sin((y + 3) / 17) * numpy.cos((x - 2) / 23) + 0.05 * random.normal(size=y.shape)
    return cost, numpy.eye(2, 3) + random.normal(size=(2, 3)) * [0.02, 0.02, 1.5], moving, fixed


@program
def quantum_circuit(np, random):
    """Variational energy of a transverse-field Ising chain, with layers of RY and CZ gates."""
    qubits = 12

    def energy(angles, entangler, couplings, field):
        state = np.ones(2**qubits) / 2 ** (qubits / 2)
        for layer in angles:
            for q in range(qubits):
                c, s = np.cos(layer[q] / 2), np.sin(layer[q] / 2)
                pairs = state.reshape(2**q, 2, -1)
                zero, one = pairs[:, 0], pairs[:, 1]
                state = np.stack([c * zero - s * one, s * zero + c * one], axis=1).ravel()
            state = entangler * state
        transverse = 0.0
        for q in range(qubits):
            transverse = transverse + state @ np.flip(state.reshape(2**q, 2, -1), axis=1).ravel()
        return -np.sum(couplings * state**2) - field * transverse

    bits = numpy.arange(2**qubits)[:, None] >> numpy.arange(qubits) & 1
    entangler = (-1.0) ** numpy.sum(bits[:, 1:] * bits[:, :-1], axis=1)
    spins = 1.0 - 2 * bits
    couplings = numpy.sum(spins[:, 1:] * spins[:, :-1], axis=1)
    return energy, random.normal(0, 0.6, (2, qubits)), entangler, couplings, 0.9


@program
def wind_farm(np, random):
    """Expected power of a layout of turbines, with Gaussian wakes and a penalty on close spacing."""

    def cost(layout, directions, speeds, frequency):
        diameter, thrust, growth = 130.0, 0.8, 0.035
        dx, dy = layout[:, None, 0] - layout[:, 0], layout[:, None, 1] - layout[:, 1]
        cos, sin = np.cos(directions)[:, None, None], np.sin(directions)[:, None, None]
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        width = growth * np.maximum(along, 0) + diameter / np.sqrt(8)
        centre = 1 - np.sqrt(1 - thrust * diameter**2 / (8 * width**2))
        deficit = np.where(along > 1, centre * np.exp(-0.5 * (across / width) ** 2), 0)
        wind = (1 - np.sqrt(np.sum(deficit**2, axis=2) + 1e-12))[:, None, :] * speeds[:, None]
        power = 3.4 * np.clip((wind - 3.5) / 7, 0, 1) ** 3
        spacing = np.sqrt(dx**2 + dy**2 + 1e-6)
        crowding = np.sum(np.triu(np.maximum(4 * diameter - spacing, 0), 1) ** 2)
        return 1e-5 * crowding - np.sum(frequency * power.sum(axis=2))

    layout = 650.0 * numpy.indices((8, 8)).reshape(2, -1).T + random.uniform(-120, 120, (64, 2))
    frequency = random.dirichlet(numpy.full(360, 3.0)).reshape(36, 10)
    return cost, layout, numpy.radians(numpy.arange(5, 360, 10)), numpy.linspace(4.2, 17, 10), frequency


@program
def risk_parity(np, random):
    """A portfolio with equal contributions to risk, a smoothed expected shortfall and trading costs."""

    def cost(p, covariance, scenarios, held):
        weights = np.exp(p["logits"]) / np.sum(np.exp(p["logits"]))
        contributions = weights * (covariance @ weights)
        imbalance = np.sum((contributions / contributions.sum() - 1 / len(weights)) ** 2)
        excess = -(scenarios @ weights) - p["value_at_risk"]
        shortfall = p["value_at_risk"] + np.mean(np.logaddexp(0, 500 * excess)) / 500 / 0.05
        trades = np.abs(weights - held)
        return 10 * imbalance + shortfall + np.sum(0.001 * trades + 0.01 * trades**1.5)

    factors = 0.005 * random.standard_t(5, (5000, 4)) @ random.uniform(0, 1, (4, 240))
    scenarios = factors + random.normal(0, 0.01, (5000, 240))
    p = {"logits": random.normal(0, 0.4, 240), "value_at_risk": 0.012}
    return cost, p, numpy.cov(scenarios.T), scenarios, random.dirichlet(numpy.full(240, 4.0))


@program
def phylogeny(np, random):
    """Felsenstein's pruning on a balanced tree, with the F81 model and four rates of mutation."""

    def cost(p, tips, counts, rates):
        frequency = np.exp(p["logits"]) / np.sum(np.exp(p["logits"]))
        distance = np.exp(p["log_lengths"])[:, None] * rates / (1 - frequency @ frequency)
        stay = np.exp(-distance)[:, :, None, None]
        transition = stay * np.eye(4) + (1 - stay) * frequency  # Branch, rate, parent, child.
        partial, first = tips[:, None], 0
        while len(partial) > 1:
            n = len(partial)
            message = partial @ np.swapaxes(transition[first : first + n], 2, 3)
            partial, first = message[0::2] * message[1::2], first + n
        return -counts @ np.log(np.mean(partial[0] @ frequency, axis=0))

    ancestor, mutation = random.integers(4, size=900), random.integers(4, size=(32, 900))
    tips = numpy.eye(4)[numpy.where(random.uniform(size=(32, 900)) < 0.2, mutation, ancestor)]
    p = {"log_lengths": random.normal(-2.5, 0.5, 62), "logits": random.normal(0, 0.2, 4)}
    return cost, p, tips, 1.0 + random.poisson(1.5, 900), numpy.array([0.14, 0.48, 1.0, 2.38])


@program
def exafs_spectrum(np, random):
    """Shells of scattering atoms fitted to the fine structure of an X-ray absorption edge."""

    def cost(p, energy, measured, grid, amplitudes, phases):
        k = np.sqrt(0.2625 * (energy - p["edge_shift"]))
        model = 0.0
        for shell, amplitude, phase in zip(p["shells"], amplitudes, phases, strict=True):
            neighbours, radius, disorder = shell
            damping = np.exp(-2 * disorder * k**2 - 2 * radius / (3 + 1.2 * k))
            wave = np.sin(2 * k * radius + np.interp(k, grid, phase))
            model = model + neighbours * np.interp(k, grid, amplitude) * damping * wave / (k * radius**2)
        resolution = np.exp(-0.5 * (np.arange(-7, 8) / p["width"]) ** 2)
        model = np.convolve(model, resolution / resolution.sum(), mode="same")
        return np.sum((k**2 * (model - measured)) ** 2)

    shells = numpy.array([[12, 2.55, 0.008], [6, 3.61, 0.011], [24, 4.42, 0.012], [12, 5.1, 0.014]])
    grid = numpy.linspace(1, 20, 60)
    amplitudes = random.uniform(0.5, 0.9, (4, 1)) * numpy.exp(-(((grid - 7) / 6) ** 2))
    phases = random.uniform(0, 3, (4, 1)) - 0.6 * grid + 0.01 * grid**2
    p = {"shells": shells, "edge_shift": 3.3, "width": 2.1}
    return cost, p, numpy.linspace(30, 1000, 800), random.normal(0, 0.01, 800), grid, amplitudes, phases


@program
def tucker_decomposition(np, random):
    """A Poisson Tucker model of a three-way table of counts, with missing cells."""

    def cost(p, counts, observed):
        core, A, B, C = [np.log1p(np.exp(a)) for a in p]
        rate = np.einsum("ia,abc->ibc", A, core)
        rate = np.einsum("jb,ibc->ijc", B, rate)
        rate = np.tensordot(rate, C, axes=(2, 1))
        smoothness = np.sum(np.diff(C, n=2, axis=0) ** 2)
        return np.sum(observed * (rate - counts * np.log(rate))) + smoothness + 0.1 * np.sum(core)

    p = [random.normal(-1.5, 0.7, shape) for shape in [(8, 6, 5), (110, 8), (70, 6), (52, 5)]]
    shape = (110, 70, 52)
    return cost, p, random.poisson(1.0, shape).astype(float), random.uniform(size=shape) < 0.8


@program
def volume_rendering(np, random):
    """Photometric error of rays marched through a cloud of coloured Gaussian blobs."""

    def loss(p, origins, directions, depths, pixels):
        directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
        points = origins[:, None] + depths[:, :, None] * directions[:, None]
        offset = (points[:, :, None] - p["centres"]) / np.exp(p["log_scales"])
        blobs = np.exp(p["log_density"] - 0.5 * np.sum(offset**2, axis=-1))
        density = blobs.sum(axis=-1)
        colour = blobs @ (1 / (1 + np.exp(-p["colours"]))) / (density[..., None] + 1e-8)
        thickness = density[:, :-1] * np.diff(depths, axis=1)
        weights = np.exp(thickness - np.cumsum(thickness, axis=1)) * (1 - np.exp(-thickness))
        image = np.sum(weights[..., None] * colour[:, :-1], axis=1) + 1 - weights.sum(axis=1, keepdims=True)
        return np.mean((image - pixels) ** 2)

    p = {"centres": random.uniform(-0.8, 0.8, (20, 3)), "log_scales": random.normal(-1.2, 0.2, (20, 3))}
    p["log_density"], p["colours"] = random.normal(size=20), random.normal(size=(20, 3))
    origins = random.normal(size=(512, 3))
    origins = 3 * origins / numpy.linalg.norm(origins, axis=1, keepdims=True)
    depths = 1.5 + 3 * (numpy.arange(40) + random.uniform(size=(512, 40))) / 40
    return loss, p, origins, random.normal(0, 0.4, (512, 3)) - origins, depths, random.uniform(size=(512, 3))
