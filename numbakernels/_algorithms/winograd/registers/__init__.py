"""F(4x4, 3x3) for layers with few tiles, which reads the weights as they are and transforms them in registers.

Transformed weights are four times as large. With few tiles each is used only a few times, so a product on stored ones
mostly waits for memory. Transforming adds half as many operations again, and is still the faster way there.
"""
