"""What FactoryOps asks of a forge, and how GitHub, GitLab and Gitea answer."""
