"""`smoke --health`: whether each GPU is whole and at full speed. It changes no setting."""

BANDWIDTH, PRODUCT, LINK = SPEEDS = ("health-bandwidth", "health-matmul", "health-link")
MEMORY = "health-memory"
ECC, ROWS, THROTTLE, PCIE = ("health-ecc", "health-rows", "health-throttle", "health-pcie")
PEERS, NCCL = TOGETHER = ("health-peers", "health-nccl")
WORK = (*SPEEDS, MEMORY)
OF_EACH_GPU = (*WORK, ECC, ROWS, THROTTLE, PCIE)
IDS = (*OF_EACH_GPU, *TOGETHER)
COUNT = "gpu-count"
