"""The three steps. Each does its slow work unlocked, and returns one of `outcomes`."""
