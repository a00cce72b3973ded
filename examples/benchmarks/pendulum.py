"""`pendulum.nab` in PyTorch's eager mode, on scalar tensors."""

import sys
import time

import torch

torch.set_num_threads(1)
start, gravity = (torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in (1.0, 9.81))

began = time.process_time()
angle, speed = start, 0.0
for _ in range(int(sys.argv[1])):
    speed = speed - 0.001 * gravity * torch.sin(angle)
    angle = angle + 0.001 * speed
by_start, by_gravity = torch.autograd.grad(angle, (start, gravity))
print(by_start.item(), by_gravity.item(), time.process_time() - began)
