"""The trained ResNet in 8-bit integers, against the same network in float32."""
