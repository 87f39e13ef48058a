"""Whole models. Each is a loss and its gradient by the weights, which are random."""

import math

from workloads import Input, Workload


def weights(*shape: int) -> Input:
    """Of a size that keeps the activations near 1."""
    limit = math.sqrt(3 / math.prod(shape[:-1]))
    return Input(shape, -limit, limit)


def cross_entropy(logits: str) -> str:
    return f"-mean(sum(p*log_softmax({logits}, -1), -1))"


def gaussian_process(name: str, points: int) -> Workload:
    formula = f"""d = sum(((expand_dims(x, 1) - x)/l)**2, -1)
c = cholesky(s**2*exp(-0.5*d) + n**2*eye({points}))
0.5*sum(solve_lower(c, t)**2) + sum(log(diagonal(c)))"""
    variables = {"l": Input((3,), 0.5, 1), "s": Input((), 1, 2), "n": Input((), 0.3, 0.5)}
    return Workload(name, "float64", formula, variables, {"x": Input((points, 3)), "t": Input((points, 1))})


def contrastive(name: str, pairs: int, width: int) -> Workload:
    formula = """u = a/sqrt(sum(a**2, -1, keepdims=true))
v = b/sqrt(sum(b**2, -1, keepdims=true))
z = 10*matmul(u, transpose(v, [1, 0]))
mean(logsumexp(z, 0) + logsumexp(z, 1))/2 - 10*mean(sum(u*v, -1))"""
    return Workload(name, "float32", formula, {it: Input((pairs, width)) for it in "ab"}, {})


def blocks(layers: int, tokens: int, width: int, heads: int, is_causal: bool) -> tuple[list[str], dict[str, Input]]:
    """The lines that take `x0` through a transformer's layers, and their weights."""
    lines, variables = list[str](), dict[str, Input]()

    def normalize(result: str, x: str) -> None:
        variables.update({f"{result}_gain": Input((width,), 0.5, 1.5), f"{result}_bias": Input((width,), -0.1, 0.1)})
        lines.append(f"{result}_d = {x} - mean({x}, -1, keepdims=true)")
        scaled = f"{result}_d/sqrt(mean({result}_d**2, -1, keepdims=true) + 1e-5)"
        lines.append(f"{result} = {scaled}*{result}_gain + {result}_bias")

    def dense(layer: str, x: str, inputs: int, outputs: int) -> str:
        variables[f"w_{layer}"] = weights(inputs, outputs)
        return f"matmul({x}, w_{layer})"

    for i in range(layers):
        normalize(f"a{i}", f"x{i}")
        for part, order in [("q", [0, 2, 1, 3]), ("k", [0, 2, 3, 1]), ("v", [0, 2, 1, 3])]:
            projected = dense(f"{part}{i}", f"a{i}", width, width)
            lines.append(
                f"{part}{i} = transpose(reshape({projected}, [-1, {tokens}, {heads}, {width // heads}]), {order})"
            )
        scores = f"matmul(q{i}, k{i})*{(width // heads) ** -0.5}"
        if is_causal:
            scores = f"where(expand_dims(arange({tokens}), 1) >= arange({tokens}), {scores}, -1e9)"
        lines.append(f"o{i} = matmul(softmax({scores}, -1), v{i})")
        joined = f"reshape(transpose(o{i}, [0, 2, 1, 3]), [-1, {tokens}, {width}])"
        lines.append(f"r{i} = x{i} + {dense(f'o{i}', joined, width, width)}")
        normalize(f"b{i}", f"r{i}")
        lines.append(f"h{i} = {dense(f'h{i}', f'b{i}', width, 4 * width)}")
        gelu = f"0.5*h{i}*(1 + tanh(0.79788456*(h{i} + 0.044715*h{i}**3)))"
        lines.append(f"x{i + 1} = r{i} + {dense(f'x{i}', gelu, 4 * width, width)}")
    return lines, variables


def transformer(name: str, layers: int, batch: int, tokens: int, width: int, heads: int) -> Workload:
    lines, variables = blocks(layers, tokens, width, heads, is_causal=False)
    formula = "\n".join([*lines, f"mean(x{layers}**2)"])
    return Workload(name, "float32", formula, variables, {"x0": Input((batch, tokens, width))})


def decoder(name: str, layers: int, batch: int, tokens: int, width: int, heads: int, words: int) -> Workload:
    """A language model whose table of words also gives its logits."""
    lines, variables = blocks(layers, tokens, width, heads, is_causal=True)
    logits = f"z = matmul(x{layers}, transpose(e, [1, 0]))"
    loss = "-mean(take_along_axis(log_softmax(z, -1), expand_dims(labels, 2), 2))"
    formula = "\n".join(["x0 = gather(e, ids) + places", *lines, logits, loss])
    variables |= {"e": Input((words, width), -0.1, 0.1), "places": Input((tokens, width), -0.1, 0.1)}
    data = {it: Input((batch, tokens), 0, words, "int64") for it in ("ids", "labels")}
    return Workload(name, "float32", formula, variables, data)


def narrow_mlp(name: str, layers: int, batch: int, width: int) -> Workload:
    lines = [f"h{i + 1} = tanh(matmul(h{i}, w{i}) + b{i})" for i in range(layers)]
    variables = {f"w{i}": weights(width, width) for i in range(layers)}
    variables |= {f"b{i}": Input((width,), -0.1, 0.1) for i in range(layers)}
    formula = "\n".join([*lines, f"mean(h{layers}**2)"])
    return Workload(name, "float32", formula, variables, {"h0": Input((batch, width))})


def stencil(name: str, steps: int, side: int) -> Workload:
    step = "{1} = 0.6*{0}[1:-1, 1:-1] + 0.1*({0}[2:, 1:-1] + {0}[:-2, 1:-1] + {0}[1:-1, 2:] + {0}[1:-1, :-2])"
    lines = [step.format(f"u{i}", f"u{i + 1}") for i in range(steps)]
    formula, inner = "\n".join([*lines, f"sum((u{steps} - f)**2)"]), side - 2 * steps
    return Workload(name, "float32", formula, {"u0": Input((side, side))}, {"f": Input((inner, inner))})


def convnet(name: str, batch: int, side: int, channels: int) -> Workload:
    formula = f"""h1 = max_pool(relu(conv(x, w1, padding="same") + b1), 2)
h2 = max_pool(relu(conv(h1, w2, padding="same") + b2), 2)
h3 = relu(conv(h2, w3, strides=2, padding="same") + b3)
{cross_entropy("matmul(mean(h3, [1, 2]), w4)")}"""
    widths = [3, channels, 2 * channels, 4 * channels]
    variables = {f"w{i}": weights(3, 3, widths[i - 1], widths[i]) for i in (1, 2, 3)} | {"w4": weights(widths[3], 10)}
    variables |= {f"b{i}": Input((widths[i],), -0.1, 0.1) for i in (1, 2, 3)}
    return Workload(
        name, "float32", formula, variables, {"x": Input((batch, side, side, 3)), "p": Input((batch, 10), 0, 0.2)}
    )


def recurrent(name: str, steps: int, batch: int, width: int) -> Workload:
    """A minimal gated unit. Its steps are written out, as PyTorch's compiler needs them."""
    lines = []
    for i in range(steps):
        lines.append(f"f{i} = sigmoid(matmul(x[:, {i}], wf) + matmul(h{i}, uf) + bf)")
        lines.append(f"h{i + 1} = h{i} + f{i}*(tanh(matmul(x[:, {i}], wh) + matmul(f{i}*h{i}, uh) + bh) - h{i})")
    variables = {it: weights(width, width) for it in ("wf", "uf", "wh", "uh")}
    variables |= {it: Input((width,), -0.1, 0.1) for it in ("bf", "bh")}
    data = {"x": Input((batch, steps, width)), "h0": Input((batch, width))}
    return Workload(name, "float32", "\n".join([*lines, f"mean(h{steps}**2)"]), variables, data)


def bag_of_words(name: str, words: int, batch: int, width: int) -> Workload:
    formula = f"h = relu(matmul(mean(gather(e, ids), 1), w1))\n{cross_entropy('matmul(h, w2)')}"
    variables = {"e": Input((words, width)), "w1": weights(width, width), "w2": weights(width, 16)}
    data = {"ids": Input((batch, 20), 0, words, "int64"), "p": Input((batch, 16), 0, 0.125)}
    return Workload(name, "float32", formula, variables, data)


MODELS = [
    gaussian_process("gaussian_process", 600),
    contrastive("contrastive", 900, 128),
    transformer("transformer_block", 1, 8, 128, 256, 4),
    transformer("encoder", 6, 2, 128, 384, 12),
    decoder("decoder", 2, 1, 128, 768, 12, 50_257),
    narrow_mlp("narrow_mlp", 8, 16384, 32),
    stencil("stencil", 6, 1024),
    convnet("convnet", 32, 32, 32),
    recurrent("recurrent", 24, 64, 128),
    bag_of_words("bag_of_words", 50_000, 4096, 64),
]

# The same kinds, at sizes that are multiples of nothing.
OTHER_MODELS = [
    gaussian_process("gaussian_process_b", 257),
    contrastive("contrastive_b", 1531, 50),
    transformer("transformer_block_b", 1, 3, 509, 120, 5),
    decoder("decoder_b", 2, 5, 99, 120, 3, 5_003),
    narrow_mlp("narrow_mlp_b", 5, 10_007, 50),
    stencil("stencil_b", 4, 701),
    convnet("convnet_b", 11, 52, 20),
    recurrent("recurrent_b", 17, 203, 45),
    bag_of_words("bag_of_words_b", 9_973, 3_001, 100),
]
