"""What removing weights from the trained ResNet costs in accuracy, and gains in speed."""
