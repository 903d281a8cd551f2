"""Edits that make each CUDA check compute wrongly. The tests in `gpu` run them."""

# The check, a file under gpu_env/checks/cuda, and a change to it that spoils what the GPU computes.
SABOTAGE = [
    ("determinant", "gpu/determinant.cu", "product = -product;", ""),
    ("determinant", "gpu/determinant.cu", "*result = product;", "*result = 1.0f;"),
    ("determinant", "gpu/determinant.cu", "*result = product;", ";"),
    ("mnist", "api/cudnn.py", "CUDNN_CROSS_CORRELATION = 1", "CUDNN_CROSS_CORRELATION = 0"),
    ("mnist", "gpu/mnist.py", "dnn.tanh_backward(active, d_active, norm.output)", "d_active"),
    ("mnist", "gpu/mnist.py", "times=-convnet.RATE", "times=0"),
    ("compiler", "gpu/compiler.cu", "<<<1, order>>>", "<<<1, order - 1>>>"),
    ("compiler", "gpu/determinant.cu", "product = -product;", ""),
    ("cublas", "api/cublas.py", "scalar(1), *factors", "scalar(1.001), *factors"),
    ("cudnn", "api/cudnn.py", "1.0, *running", "0.5, *running"),
    ("cudnn", "gpu/cudnn.py", "backward(gpu_x, gpu_dy,", "backward(gpu_dy, gpu_x,"),
    ("cufft", "gpu/cufft.py", "CUFFT_FORWARD = -1", "CUFFT_FORWARD = 1"),
    ("curand", "gpu/curand.py", "SOBOL32 = 201", "SOBOL32 = 161"),
    ("cusolver", "gpu/cusolver.py", "getrf(handle, n, n,", "getrf(handle, n, n - 1,"),
    ("cusparse", "gpu/cusparse.py", "columns.astype(np.int32)", "columns.astype(np.int32) // 2"),
    ("cutensor", "gpu/cutensor.py", "plan, scalar(2)", "plan, scalar(2.01)"),
    ("cudss", "gpu/cudss.py", "upload(dense[rows, columns])", "upload(2 * dense[rows, columns])"),
    ("nvcomp", "gpu/nvcomp.py", "row.tobytes()", "row[::-1].tobytes()"),
]

_TWICE = "            start()\n"
# The same for health. Work that is done twice and counted once is a GPU at half speed.
FAULTS = [
    ("health-bandwidth", "../health/work.py", _TWICE, _TWICE * 2),
    ("health-matmul", "../health/work.py", _TWICE, _TWICE * 2),
    ("health-matmul", "../health/work.py", "n, scalar(1), matrix", "n, scalar(1.01), matrix"),
    ("health-link", "../health/work.py", _TWICE, _TWICE * 3),
    (
        "health-memory",
        "../health/work.py",
        'launch(b"write", count, address, pattern ^ number)',
        'launch(b"write", count, address, pattern ^ number); '
        "number == len(chunks) - 1 and driver.cuMemcpyHtoD_v2(address + count - 1, b'x', 1)",
    ),
    ("health-ecc", "../health/status.py", "uncorrected=uncorrected", "uncorrected=uncorrected + 1"),
    ("health-rows", "../health/status.py", "pending=is_pending", "pending=not is_pending"),
    ("health-throttle", "../health/status.py", 'ThrottleReasons")', 'ThrottleReasons") | 0x40'),
    ("health-throttle", "../health/status.py", " mhz=ask(", " mhz=0.5 * ask("),
    ("health-pcie", "../health/status.py", 'CurrPcieLinkWidth")', 'CurrPcieLinkWidth") // 2'),
    (
        "health-nccl",
        "../health/together.py",
        "source, total, _WORDS,",
        "source, total, _WORDS - 1,",
    ),
]
