"""The embedded stack that `factoryops up` runs on one machine."""
