"""What `lockstep.torch` and `lockstep.numpy` are made of. Not a public interface."""
