"""Install a CUDA and cuDNN runtime without root, and prove that it computes."""
