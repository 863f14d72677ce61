"""The ranks of a torch.distributed job, talking over sockets of their own and never through the user's groups."""
