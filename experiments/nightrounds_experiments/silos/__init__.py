"""The Flower app: each silo runs its participants as devices, and sends the sum of their uploads."""
