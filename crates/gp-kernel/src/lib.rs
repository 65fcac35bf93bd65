//! Infinite-width kernels of convolutional networks, and samples of finite-width ones
