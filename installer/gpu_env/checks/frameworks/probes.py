"""Runs in the user's Python, as `python -c THIS FRAMEWORK PROBLEM`. It judges nothing.

Each probe computes on the device that its framework takes by default, as a user's code would. The
step is one of gradient descent on mean((x @ w - y) ** 2). It must run on Python 3.7.
"""

import json
import os
import sys
import traceback
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MARK = "gpu-env reply:"
cuda: "Any" = None
"""Numba's simulator finds this module only among a kernel's globals."""


def torch(problem: "Any") -> "Any":
    torch = import_module("torch")
    is_cuda = torch.cuda.is_available()
    place = "cuda" if is_cuda else "cpu"
    x, y, w, matrices = (torch.tensor(problem[key], device=place) for key in _ARRAYS)
    w.requires_grad_()
    # As a convolution, so that cuDNN takes part.
    torch.backends.cudnn.allow_tf32 = False
    predicted = torch.nn.functional.conv1d(x[:, :, None], w.T[:, :, None])[:, :, 0]
    ((predicted - y) ** 2).mean().backward()
    stepped = w - problem["rate"] * w.grad
    name = torch.cuda.get_device_name(stepped.device) if stepped.is_cuda else None
    return name, torch.linalg.det(matrices).tolist(), stepped.tolist()


def tensorflow(problem: "Any") -> "Any":
    tf = import_module("tensorflow")
    x, y, start, matrices = (tf.constant(problem[key]) for key in _ARRAYS)
    w = tf.Variable(start)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((x @ w - y) ** 2)
    stepped, determinants = w - problem["rate"] * tape.gradient(loss, w), tf.linalg.det(matrices)
    name = None
    if "GPU" in stepped.device and "GPU" in determinants.device:
        gpu = tf.config.list_physical_devices("GPU")[0]
        name = tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name)
    return name, determinants.numpy().tolist(), stepped.numpy().tolist()


def jax(problem: "Any") -> "Any":
    jax = import_module("jax")
    x, y, w, matrices = (jax.numpy.array(problem[key]) for key in _ARRAYS)
    stepped = w - problem["rate"] * jax.grad(lambda w: ((x @ w - y) ** 2).mean())(w)
    (device,) = stepped.devices()
    name = device.device_kind if device.platform in ("gpu", "cuda") else None
    return name, jax.numpy.linalg.det(matrices).tolist(), stepped.tolist()


def cupy(problem: "Any") -> "Any":
    cupy = import_module("cupy")
    x, y, w, matrices = (cupy.array(problem[key], "float32") for key in _ARRAYS)
    with import_module("concurrent.futures").ThreadPoolExecutor() as pool:  # Each compiles kernels.
        determinants = pool.submit(cupy.linalg.det, matrices)
        stepped = w - problem["rate"] * 2 / y.size * x.T @ (x @ w - y)
    name = cupy.cuda.runtime.getDeviceProperties(stepped.device.id)["name"].decode()
    return name, determinants.result().tolist(), stepped.tolist()


def paddle(problem: "Any") -> "Any":
    paddle = import_module("paddle")
    x, y, w, matrices = (paddle.to_tensor(problem[key], "float32") for key in _ARRAYS)
    w.stop_gradient = False
    ((x @ w - y) ** 2).mean().backward()
    stepped = w - problem["rate"] * w.grad
    name = paddle.device.cuda.get_device_name() if stepped.place.is_gpu_place() else None
    return name, paddle.linalg.det(matrices).tolist(), stepped.tolist()


def numba(problem: "Any") -> "Any":
    global cuda
    cuda, numpy = import_module("numba.cuda"), import_module("numpy")

    def determinant(matrices: "Any", results: "Any") -> None:
        a, product = matrices[cuda.threadIdx.x], 1.0
        for k in range(a.shape[0]):
            pivot = k
            for row in range(k, a.shape[0]):
                pivot = row if abs(a[row, k]) > abs(a[pivot, k]) else pivot
            for column in range(a.shape[0]):
                a[k, column], a[pivot, column] = a[pivot, column], a[k, column]
            product *= a[k, k] if pivot == k else -a[k, k]
            for row in range(k + 1, a.shape[0]):
                factor = a[row, k] / a[k, k]
                for column in range(a.shape[0]):
                    a[row, column] -= factor * a[k, column]
        results[cuda.threadIdx.x] = product

    def step(x: "Any", y: "Any", w: "Any", rate: float, stepped: "Any") -> None:
        i, j, gradient = cuda.threadIdx.x, cuda.threadIdx.y, 0.0
        for n in range(x.shape[0]):
            error = -y[n, j]
            for k in range(x.shape[1]):
                error += x[n, k] * w[k, j]
            gradient += 2 * error * x[n, i] / y.size
        stepped[i, j] = w[i, j] - rate * gradient

    x, y, w, matrices = (cuda.to_device(numpy.array(problem[key], "f")) for key in _ARRAYS)
    results, stepped = cuda.device_array(len(matrices)), cuda.device_array(w.shape)
    cuda.jit(determinant)[1, len(matrices)](matrices, results)
    cuda.jit(step)[1, w.shape](x, y, w, problem["rate"], stepped)
    name = None
    if not import_module("numba").config.ENABLE_CUDASIM:
        name = os.fsdecode(cuda.get_current_device().name)
    return name, results.copy_to_host().tolist(), stepped.copy_to_host().tolist()


def onnxruntime(problem: "Any") -> "Any":
    """It has no determinant on the GPU, and does not train: the step is written out as a model."""
    ort, numpy = import_module("onnxruntime"), import_module("numpy")
    model, provider = bytes.fromhex(problem["onnx"]), "CUDAExecutionProvider"
    session = ort.InferenceSession(model, providers=[provider])
    session.disable_fallback()
    inputs = {key: numpy.array(problem[key], "f") for key in "xyw"}
    inputs["scale"] = numpy.array([2 * problem["rate"] / inputs["y"].size], "f")
    inputs["xt"] = inputs["x"].T.copy()
    (stepped,) = session.run(None, inputs)
    return provider if session.get_providers()[0] == provider else None, None, stepped.tolist()


def ctranslate2(problem: "Any") -> "Any":
    """It computes only with a model, so this just asks it for a GPU."""
    count = import_module("ctranslate2").get_cuda_device_count()
    return "a GPU" if count else None, None, None


_ARRAYS = ("x", "y", "w", "matrices")


def _mapped() -> "set[str]":
    with open("/proc/self/maps", errors="replace") as maps:
        return {"/" + line.strip().partition("/")[2] for line in maps}


def _dlls() -> "set[str]":
    import ctypes

    system, paths = vars(ctypes)["WinDLL"]("kernel32"), set()
    modules, path = (ctypes.c_void_p * 4096)(), ctypes.create_unicode_buffer(32767)
    this, used = ctypes.c_void_p(-1), ctypes.byref(ctypes.c_uint32())
    system.K32EnumProcessModules(this, modules, ctypes.sizeof(modules), used)
    for module in filter(None, modules):
        system.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path))
        paths.add(path.value)
    return paths


def main() -> None:
    reply: dict[str, Any] = {}
    try:
        found = globals()[sys.argv[1]](json.loads(sys.argv[2]))
        reply["gpu"], reply["determinants"], reply["weights"] = found
    except Exception as error:
        reply["error"] = traceback.format_exception_only(type(error), error)[0]
    reply["mapped"] = sorted(_dlls() if sys.platform == "win32" else _mapped())
    print("\n" + MARK + json.dumps(reply), flush=True)
    os._exit(0)  # Some frameworks hang or crash as they shut down.


if __name__ == "__main__":
    main()
