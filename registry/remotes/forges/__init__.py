"""What FactoryOps asks of a forge, and how GitHub and Gitea answer."""
