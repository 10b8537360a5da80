"""Matrix multiplication, convolution and attention, placed on a measured roofline."""
