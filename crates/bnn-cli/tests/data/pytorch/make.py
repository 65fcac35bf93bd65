"""The network of net.toml in PyTorch. Needs torch, numpy and safetensors; run it in this folder.

make.py            writes the inputs, and for each float type the weights and PyTorch's outputs from them
make.py FILE       loads FILE, from `bnn posterior --save-network`, and prints PyTorch's outputs as JSON
"""

import json
import sys

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import nn

torch.manual_seed(0)
net = nn.Sequential(
    nn.Conv2d(2, 3, 3, stride=2, padding=1),
    nn.ReLU(),
    nn.AvgPool2d(2, stride=1),
    nn.Conv2d(3, 4, (2, 3), bias=False),
    nn.Tanh(),
    nn.MaxPool2d((1, 2)),
    nn.Flatten(),
    nn.Linear(8, 3),
    nn.GELU(),
    nn.Identity(),
    nn.Linear(3, 3),
).double().requires_grad_(False)

if len(sys.argv) > 1:
    net.load_state_dict(load_file(sys.argv[1]), strict=True)
    print(json.dumps(net(torch.from_numpy(np.load("x.npy")).double()).tolist()))
else:
    x = torch.randn(8, 2, 7, 9)
    np.save("x.npy", x.numpy())
    drawn = {name: 0.5 * torch.randn_like(tensor) for name, tensor in net.state_dict().items()}
    for name, dtype in [("f16", torch.half), ("bf16", torch.bfloat16), ("f32", torch.float), ("f64", torch.double)]:
        state = {key: tensor.to(dtype) for key, tensor in drawn.items()}
        save_file(state, f"{name}.safetensors")
        net.load_state_dict(state)
        np.save(f"{name}.npy", net(x.double()).numpy())
