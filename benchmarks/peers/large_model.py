"""Trains 150 MB of weights, and prints how many seconds of processor time that took."""

import time

import torch

torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(36)))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
began = time.process_time()
for _ in range(12):
    optimizer.zero_grad()
    model(torch.randn(16, 1024)).square().mean().backward()
    optimizer.step()
print(time.process_time() - began)
