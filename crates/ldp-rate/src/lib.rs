//! Large-deviation rates, tail probabilities and widths for the kernels of convolutional networks
