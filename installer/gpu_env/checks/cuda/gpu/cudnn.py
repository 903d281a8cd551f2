"""Batch norm in training, backward and in inference."""

import numpy as np

from gpu_env.checks.compare import expect_close
from gpu_env.checks.cuda.api import cudnn
from gpu_env.checks.cuda.bench import Check, CudaBench
from gpu_env.checks.matrices import sample
from gpu_env.checks.mnist import convnet
from gpu_env.checks.mnist.convnet import per_channel

_SHAPE = (6, 3, 5, 7)


def run(bench: CudaBench) -> str:
    x, dy = 3 * sample(*_SHAPE, seed=20) + 1, sample(*_SHAPE, seed=21)
    scale, shift = 2 + sample(_SHAPE[1], seed=22), sample(_SHAPE[1], seed=23)
    gpu_x, gpu_dy, gpu_scale, gpu_shift = map(bench.upload, (x, dy, scale, shift))
    dnn = cudnn.Cudnn(bench)
    trained = dnn.batch_norm(gpu_x, gpu_scale, gpu_shift)
    gradients = dnn.batch_norm_backward(gpu_x, gpu_dy, gpu_scale, trained)
    inferred = dnn.batch_norm_inference(gpu_x, gpu_scale, gpu_shift, trained)

    normal, deviation = convnet.normalise(x.astype(float))
    running_deviation = np.sqrt(per_channel(x.var((0, 2, 3), ddof=1)) + convnet.EPSILON)
    gain, offset = per_channel(scale), per_channel(shift)
    cases = zip(
        ("output in training", "input gradient", "scale gradient", "shift gradient", "inference"),
        (trained.output, *gradients, inferred),
        (
            normal * gain + offset,
            *convnet.batch_norm_gradients(dy, normal, deviation, scale),
            normal * deviation / running_deviation * gain + offset,
        ),
        strict=True,
    )
    error = max(expect_close(f"batch norm's {what}", got.read(), need) for what, got, need in cases)
    return f"batch norm in training, backward and inference matches NumPy within {error:.0e}"


CHECK = Check((cudnn.API,), run)
