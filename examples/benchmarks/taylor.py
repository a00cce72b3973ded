"""`taylor.nab` in PyTorch, which has to nest reverse mode."""

import sys
import time

import torch

torch.set_num_threads(1)
x = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)

began = time.process_time()
y = torch.exp(torch.sin(x)) / (1 + x * x)
for left in reversed(range(int(sys.argv[1]))):
    (y,) = torch.autograd.grad(y, x, create_graph=left > 0)
print(y.item(), time.process_time() - began)
