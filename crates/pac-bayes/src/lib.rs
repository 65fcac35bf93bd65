//! PAC-Bayes bounds and checkable certificates for stochastic networks
