//! Posteriors of Bayesian convolutional networks at infinite and finite width
