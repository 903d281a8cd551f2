"""NCCL, with every rank in one process."""

from gpu_env.checks.cuda.api.binding import Api

FLOAT, SUM = 7, 0

API = Api(
    "nccl",
    "libnccl",
    "nccl.h",
    {
        "ncclCommInitAll": "p i p",
        "ncclGroupStart": "",
        "ncclAllReduce": "p p q i i p p",
        "ncclGroupEnd": "",
    },
    status_name="ncclGetErrorString",
)
