"""Trains the network that estimates noise, on simulated noise in a folder's photographs."""
