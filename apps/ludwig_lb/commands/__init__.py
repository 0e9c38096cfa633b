"""What `ludwig-lb` can be asked to do, each with its options."""
