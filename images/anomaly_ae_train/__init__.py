"""An autoencoder that learns one class of images, and flags what it cannot reconstruct."""
