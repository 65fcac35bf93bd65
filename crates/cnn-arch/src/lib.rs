//! Convolutional architectures with Gaussian priors: shapes, blocks and the finite network
